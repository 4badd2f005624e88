#include "port/dpdk/memory.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

#include <rte_mbuf.h>
#include <rte_version.h>

#include "base/huge_pages.h"
#include "base/sysfs.h"
#include "base/thread_pool.h"
#include "base/user.h"
#include "port/check.h"
#include "port/device.h"
#include "port/kernel/interface.h"
#include "port/pci.h"
#include "port/placement.h"
#include "port/port.h"

#define RECEIVE_RING 4096
#define IDLE_RECEIVE_RING 256
/* The mbuf, its headroom, and the pool's own header, padding and ring. */
#define MBUF_OVERHEAD 416
#define DRIVER_BYTES (12 * MIB)
#define QUEUE_RINGS_BYTES MIB
/* For a NIC that turns out to have no chained buffers. */
#define SLACK_BYTES (48 * MIB)
/* A virtual device gets a page for each buffer. Only what it uses becomes resident. */
#define VIRTUAL_QUEUE_BYTES (32 * MIB)
#define VIRTUAL_SLACK_BYTES (64 * MIB)
#define UNKNOWN_XDP_QUEUES 16
#define SMALL_PAGE_BYTES (4 * KIB)
#define USUAL_DMA_ENTRIES 65535
#define SPARED_DMA_ENTRIES 255

bool memory_user_chose(const struct settings *settings, const char *option)
{
    for (const char *at = settings->eal; at && (at = strstr(at, option)); at++)
        if (at == settings->eal || at[-1] == ' ')
            return true;
    return false;
}

unsigned memory_receive_ring(const struct driver *driver, bool receives)
{
    if (!receives && !driver->is_virtual)
        return IDLE_RECEIVE_RING;
    return driver->longest_ring ? driver->longest_ring : RECEIVE_RING;
}

unsigned memory_receive_mbufs(const struct driver *driver, bool receives)
{
    return memory_receive_ring(driver, receives) * (1 + driver->extra_rings) + TRANSMIT_RING;
}

unsigned memory_staging_mbufs(unsigned transmit_queues)
{
    /* Each thread usually has at most a batch in hand, and a cache and a half. If they run out,
     * the commit makes the copies. */
    return (THREAD_POOL_MOST + 1) * (SINK_BATCH_PACKETS * 5 / 2) +
           transmit_queues * (DPDK_BACKLOG + TRANSMIT_RING);
}

unsigned memory_whole_frame_bytes(unsigned mtu)
{
    return MAX((unsigned)align_up(mtu + FRAME_OVERHEAD, KIB), RTE_MBUF_DEFAULT_DATAROOM);
}

static size_t pool_bytes(unsigned mbuf_count, unsigned data_bytes)
{
    return (size_t)(mbuf_count + POOL_SPARE) * (data_bytes + MBUF_OVERHEAD);
}

/* The kernel's stays if gpucap may not change it. */
static unsigned expected_mtu(const struct port_settings *port, const struct pci_device *pci)
{
    int kept = user_is_capable(CAP_NET_ADMIN) ? 0 : interface_mtu(pci->interface);
    return MAX(port->mtu ? port->mtu : DEFAULT_MTU, (unsigned)MAX(kept, 0));
}

static void add_nic(struct memory_plan *plan, const struct port_settings *port, struct port_use use)
{
    struct pci_device pci;
    pci_describe(port->device, &pci);
    struct node_plan *node =
        &plan->nodes[pci.node > 0 && pci.node < RTE_MAX_NUMA_NODES ? pci.node : 0];
    unsigned queues = !use.receives ? 1 : port->queues ? port->queues : plan->queues;
    unsigned data_bytes = pci.driver->whole_frames
                              ? memory_whole_frame_bytes(expected_mtu(port, &pci))
                              : RTE_MBUF_DEFAULT_DATAROOM;
    size_t receiving =
        DRIVER_BYTES +
        queues * (pool_bytes(memory_receive_mbufs(pci.driver, use.receives), data_bytes) +
                  QUEUE_RINGS_BYTES);
    /* In small pages, each buffer for transmit has one to itself. */
    unsigned sent_bytes =
        plan->is_huge ? RTE_MBUF_DEFAULT_DATAROOM : SMALL_PAGE_BYTES + CACHE_LINE - MBUF_OVERHEAD;
    size_t sending = pool_bytes(port->transmit_queues * 2 * DPDK_BACKLOG, sent_bytes);
    size_t staging = pool_bytes(memory_staging_mbufs(port->transmit_queues), sent_bytes);
    node->needed_bytes += receiving + (use.transmits ? sending : 0);
    node->wanted_bytes += receiving + (use.may_transmit ? sending + staging : 0);

    bool is_physical = pci_uses_physical_addresses(&pci);
    plan->has_nic = true;
    plan->receive_queues += use.receives ? queues : 0;
    plan->is_physical |= is_physical;
    plan->is_pinned |= !strstr(pci.bound, "uio");
    /* Before 23.11, DPDK gave VFIO all small pages as one mapping. */
    if (RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0) && !pci.driver->module && !is_physical)
        plan->mappable_bytes =
            (size_t)MAX(sysfs_number(USUAL_DMA_ENTRIES, DMA_ENTRY_LIMIT) - SPARED_DMA_ENTRIES, 0) *
            SMALL_PAGE_BYTES;
}

static void add_virtual(struct node_plan *node, const struct port_settings *port)
{
    unsigned queues = port_expected_queues(port) + port->transmit_queues;
    node->needed_bytes += queues * VIRTUAL_QUEUE_BYTES;
    /* An interface may come back with more queues. */
    if (!port->queues && device_kind(port->device) == DEVICE_XDP)
        queues += UNKNOWN_XDP_QUEUES;
    node->wanted_bytes += queues * VIRTUAL_SLACK_BYTES;
}

/* Returns what is needed in all. */
static size_t estimate(const struct settings *settings, struct memory_plan *plan)
{
    struct node_plan virtual = {0};
    memset(plan->nodes, 0, sizeof plan->nodes);
    plan->receive_queues = 0;
    for (unsigned i = 0; i < settings->port_count; i++) {
        enum device_kind kind = device_kind(settings->ports[i].device);
        if (!port_is_used(settings, i) || kind == DEVICE_KERNEL)
            continue;
        if (kind == DEVICE_PCI)
            add_nic(plan, &settings->ports[i], port_use_of(settings, i));
        else
            add_virtual(&virtual, &settings->ports[i]);
    }
    size_t total = 0;
    for (struct node_plan *node = plan->nodes; node < plan->nodes + RTE_MAX_NUMA_NODES; node++) {
        bool takes_virtual = node->needed_bytes ? !total : !plan->has_nic && node == plan->nodes;
        node->needed_bytes =
            align_up(node->needed_bytes + takes_virtual * virtual.needed_bytes, HUGE_PAGE_BYTES);
        node->wanted_bytes =
            align_up(node->wanted_bytes + takes_virtual * virtual.wanted_bytes, HUGE_PAGE_BYTES);
        total += node->needed_bytes;
    }
    return total;
}

static size_t lockable_bytes(void)
{
    struct rlimit limit;
    if (user_is_capable(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &limit) ||
        limit.rlim_max == RLIM_INFINITY)
        return SIZE_MAX;
    return limit.rlim_max / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
}

/* Taking them at the start keeps them from the packet buffer, which can do without. Returns whether
 * each node has enough. */
static bool plan_huge_pages(struct memory_plan *plan)
{
    bool has_enough = plan->has_nic;
    size_t spare_bytes = plan->lockable_bytes - MIN(plan->lockable_bytes, plan->needed_bytes);
    for (int i = 0; i < RTE_MAX_NUMA_NODES; i++) {
        struct node_plan *node = &plan->nodes[i];
        if (!node->needed_bytes)
            continue;
        size_t small_bytes = huge_pages_free_bytes(i, HUGE_PAGE_BYTES);
        node->free_bytes = small_bytes + huge_pages_free_bytes(i, GIB);
        has_enough &= node->free_bytes >= node->needed_bytes;
        size_t more = MIN(MAX(MIN(node->wanted_bytes, node->free_bytes), node->needed_bytes) -
                              node->needed_bytes,
                          spare_bytes);
        spare_bytes -= more;
        node->taken_bytes = node->needed_bytes + more;
        if (node->taken_bytes > small_bytes && node->taken_bytes <= node->free_bytes)
            node->taken_bytes = MIN(align_up(node->taken_bytes, GIB), node->free_bytes);
        plan->taken_bytes += node->taken_bytes;
    }
    return has_enough;
}

static void plan_small_pages(const struct settings *settings, struct memory_plan *plan)
{
    struct memory_plan fewer = *plan;
    fewer.needed_bytes = estimate(settings, &fewer);
    while (fewer.queues > 1 && fewer.needed_bytes > plan->mappable_bytes) {
        fewer.queues--;
        fewer.needed_bytes = estimate(settings, &fewer);
    }
    plan->queues = fewer.queues;
    plan->needed_bytes = fewer.needed_bytes;
    size_t wanted_bytes = plan->has_nic ? SLACK_BYTES : VIRTUAL_SLACK_BYTES;
    for (int i = 0; i < RTE_MAX_NUMA_NODES; i++)
        wanted_bytes += fewer.nodes[i].wanted_bytes;
    plan->taken_bytes = MIN(wanted_bytes, MIN(plan->mappable_bytes, plan->lockable_bytes));
}

void memory_plan(const struct settings *settings, struct memory_plan *plan)
{
    static const char *const choices[] = {"--huge", "--socket-mem", "--numa-mem", "--in-memory"};
    *plan = (struct memory_plan){.is_huge = true, .mappable_bytes = SIZE_MAX};
    plan->queues = plan->unlimited_queues =
        placement_default_queues(placement_receive_share(settings));
    plan->needed_bytes = estimate(settings, plan);
    plan->lockable_bytes = plan->is_pinned ? lockable_bytes() : SIZE_MAX;
    plan->is_huge = plan_huge_pages(plan) && !memory_user_chose(settings, "--no-huge");
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        plan->is_users |= memory_user_chose(settings, choices[i]);
    if (plan->is_huge)
        plan->needed_bytes = plan->taken_bytes;
    else if (!plan->is_users)
        plan_small_pages(settings, plan);
}
