#include "port/placement.h"

#include <dirent.h>
#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <stdlib.h>

#include "base/huge_pages.h"
#include "base/log.h"
#include "base/thread.h"
#include "port/device.h"
#include "port/kernel/ethtool.h"
#include "port/pci.h"
#include "port/port.h"

#define DEFAULT_MAX_QUEUES 8

#define MOST_NODES 64

/* Settled before any thread reads them. */
static bool is_enabled;
static int home = ANY_NODE;

int placement_node_of(const char *device)
{
    char address[ETHTOOL_BUS_BYTES];
    struct pci_device pci;
    enum device_kind kind = device_kind(device);
    if (kind == DEVICE_VIRTUAL ||
        (kind != DEVICE_PCI && !ethtool_bus(device_interface(device), address)))
        return ANY_NODE;
    return pci_describe(kind == DEVICE_PCI ? device : address, &pci) && pci.node < MOST_NODES
               ? pci.node
               : ANY_NODE;
}

/* Returns false if this thread may use none of the node's cores. */
static bool find_cores(int node, cpu_set_t *cores)
{
    if (sched_getaffinity(0, sizeof *cores, cores))
        return false;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, cores) && numa_node_of_cpu(core) != node)
            CPU_CLR(core, cores);
    return CPU_COUNT(cores);
}

static void move_all_threads(const cpu_set_t *cores)
{
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *each; threads && (each = readdir(threads));)
        sched_setaffinity((pid_t)strtol(each->d_name, NULL, 10), sizeof *cores, cores);
    if (threads)
        closedir(threads);
}

/* A bit for the node of each NIC that receives, or of each that does not. */
static uint64_t nodes_in_use(const struct settings *settings, bool that_receive)
{
    uint64_t nodes = 0;
    for (unsigned i = 0; i < settings->port_count; i++) {
        if (!port_is_used(settings, i) || port_use_of(settings, i).receives != that_receive)
            continue;
        int node = placement_node_of(settings->ports[i].device);
        nodes |= node == ANY_NODE ? 0 : UINT64_C(1) << node;
    }
    return nodes;
}

void placement_settle(const struct settings *settings)
{
    int policy;
    if (is_enabled || get_mempolicy(&policy, NULL, 0, NULL, 0) || policy != MPOL_DEFAULT ||
        numa_max_node() < 1)
        return;
    is_enabled = true;
    uint64_t nodes = nodes_in_use(settings, true);
    nodes = nodes ? nodes : nodes_in_use(settings, false);
    if (!nodes || (nodes & (nodes - 1)))
        return;
    home = __builtin_ctzll(nodes);
    cpu_set_t cores;
    bool has_memory = set_mempolicy(MPOL_PREFERRED, &nodes, MOST_NODES + 1) == 0;
    bool has_cores = find_cores(home, &cores);
    if (has_cores)
        move_all_threads(&cores);
    if (has_cores || has_memory)
        log_info("%s on the NIC's NUMA node, %d",
                 !has_cores   ? "memory is"
                 : has_memory ? "threads and memory are"
                              : "threads are",
                 home);
}

static int node_away_from_home(const struct port_settings *port)
{
    return is_enabled && home == ANY_NODE ? placement_node_of(port->device) : ANY_NODE;
}

void placement_move_thread(const struct port_settings *port)
{
    int node = node_away_from_home(port);
    cpu_set_t cores;
    if (node != ANY_NODE && find_cores(node, &cores))
        sched_setaffinity(0, sizeof cores, &cores);
}

void placement_move_memory(const struct port_settings *port, void *start, size_t size_bytes)
{
    int node = node_away_from_home(port);
    /* Only whole huge pages can move. */
    size_t skipped = align_up((uintptr_t)start, HUGE_PAGE_BYTES) - (uintptr_t)start;
    if (node != ANY_NODE && size_bytes > skipped)
        mbind((uint8_t *)start + skipped,
              (size_bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MPOL_PREFERRED,
              &(uint64_t){UINT64_C(1) << node}, MOST_NODES + 1, MPOL_MF_MOVE);
}

enum receive_share placement_receive_share(const struct settings *settings)
{
    bool records = false;
    bool has_indicators = false;
    for (unsigned i = 0; i < settings->rule_count; i++) {
        records |= settings->rules[i].history_ns != 0;
        has_indicators |= settings->rules[i].lists[LIST_INDICATORS].count != 0;
    }
    for (unsigned i = 0; i < settings->capture_count; i++)
        records |= capture_stripes(&settings->captures[i]) > 1;
    return records              ? RECEIVE_SHARE_RECORDING
           : settings->dedup_ns ? RECEIVE_SHARE_DEDUP
           : has_indicators     ? RECEIVE_SHARE_INDICATORS
                                : RECEIVE_SHARE_USUAL;
}

unsigned placement_default_queues(enum receive_share share)
{
    unsigned cores = thread_core_count();
    unsigned queues = MIN(howmany(cores * share, 16), cores / 2);
    return MAX(MIN(queues, DEFAULT_MAX_QUEUES), 1);
}
