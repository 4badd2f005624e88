#include <numa.h>
#include <stdlib.h>

#include "base/huge_pages.h"
#include "base/sysfs.h"
#include "port/examine.h"

#define NVIDIA 0x10de
#define PCI_BASE_CLASS_DISPLAY 3

struct gpus {
    int nic_node;
    int count;
    int first_node;
    int near; /* the number of one on the NIC's node, or -1 */
};

static bool note_gpu(const struct pci_device *pci, void *context)
{
    struct gpus *gpus = context;
    if (pci->vendor != NVIDIA || pci->class >> 8 != PCI_BASE_CLASS_DISPLAY || pci->node == ANY_NODE)
        return true;
    if (!gpus->count)
        gpus->first_node = pci->node;
    if (gpus->near < 0 && pci->node == gpus->nic_node)
        gpus->near = gpus->count;
    gpus->count++;
    return true;
}

static void examine_gpus(int node, struct findings *findings)
{
    struct gpus gpus = {node, .near = -1};
    pci_each(PCI_FOLDER, note_gpu, &gpus);
    if (gpus.count && gpus.near < 0)
        findings_add(findings, EFFECT_SLOWS,
                     "the NIC is on NUMA node %d and the GPU on node %d, so every packet crosses "
                     "between them; "
                     "move one to a slot of the other's node, which nvidia-smi topo -m shows",
                     node, gpus.first_node);
    else if (gpus.near > 0 && !getenv("CUDA_VISIBLE_DEVICES"))
        findings_add(findings, EFFECT_SLOWS,
                     "the NIC is on NUMA node %d and the first GPU on node %d; "
                     "set CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=%d",
                     node, gpus.first_node, gpus.near);
}

void examine_nodes(const struct port_settings *port, int node, bool uses_gpu,
                   struct findings *findings)
{
    if (node == ANY_NODE)
        return;
    if (uses_gpu)
        examine_gpus(node, findings);
    for (unsigned i = 0; i < port->core_count; i++) {
        int found = numa_node_of_cpu(port->cores[i]);
        if (found < 0 || found == node)
            continue;
        findings_add(findings, EFFECT_SLOWS,
                     "the NIC is on NUMA node %d and its core %u on node %d; choose cores from "
                     "cat /sys/devices/system/node/node%d/cpulist",
                     node, port->cores[i], found, node);
        return;
    }
}

static void examine_huge_pages(const struct memory_plan *plan, int number, size_t buffer_bytes,
                               struct findings *findings)
{
    const struct node_plan *node = &plan->nodes[number];
    char *setting = huge_pages_setting(number);
    size_t pages = (size_t)sysfs_number(0, "%s", setting) +
                   (node->wanted_bytes + buffer_bytes - node->free_bytes) / HUGE_PAGE_BYTES + 1;
    bool is_unmappable = plan->needed_bytes > plan->mappable_bytes;
    const char *consequence =
        plan->is_physical ? "with no IOMMU it cannot do without"
        : is_unmappable   ? "VFIO cannot map so many small pages (dma_entry_limit)"
        : plan->queues < plan->unlimited_queues
            ? "with small pages it is slower, and VFIO can map fewer queues (dma_entry_limit)"
            : "with small pages it is slower";
    findings_add(findings, plan->is_physical || is_unmappable ? EFFECT_STOPS : EFFECT_SLOWS,
                 "DPDK needs %zu MiB of huge pages on NUMA node %d, which has %zu MiB free, and "
                 "%s; run echo %zu > %s",
                 node->needed_bytes / MIB, number, node->free_bytes / MIB, consequence, pages,
                 setting);
    free(setting);
}

void examine_memory(const struct memory_plan *plan, const struct settings *settings,
                    struct findings *findings)
{
    if (!plan->has_nic)
        return;
    if (plan->needed_bytes > plan->lockable_bytes)
        findings_add(
            findings, EFFECT_STOPS,
            "the NIC needs %zu MiB of locked memory, and this process may lock %zu MiB; run "
            "prlimit --memlock=unlimited --pid $$ as root for this shell, so that ulimit -l says "
            "unlimited. The systemd unit has LimitMEMLOCK=infinity",
            plan->needed_bytes / MIB, plan->lockable_bytes / MIB);
    if (plan->is_users || plan->is_huge)
        return;
    size_t buffer_bytes = settings_buffer_bytes(settings, plan->receive_queues);
    for (int i = 0; i < RTE_MAX_NUMA_NODES; i++)
        if (plan->nodes[i].needed_bytes > plan->nodes[i].free_bytes)
            examine_huge_pages(plan, i, buffer_bytes, findings);
    if (!findings->count && plan->needed_bytes > plan->mappable_bytes)
        findings_add(findings, EFFECT_STOPS,
                     "VFIO cannot map %zu MiB of small pages; take --no-huge out of the EAL "
                     "arguments, or run echo %zu > " DMA_ENTRY_LIMIT,
                     plan->needed_bytes / MIB, 2 * plan->needed_bytes / (4 * KIB));
}
