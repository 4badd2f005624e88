/* How much memory DPDK needs for the ports, and which kind it gets. This must be settled before
 * DPDK starts, so it goes by what sysfs tells of each NIC. */
#pragma once

#include <rte_config.h>

#include "port/dpdk/driver.h"

#define TRANSMIT_RING 1024
#define POOL_SPARE 1023 /* for bursts and caches */
#define DEFAULT_MTU 9600
#define FRAME_OVERHEAD 26 /* the header, two tags and the checksum */
#define DPDK_BACKLOG 4096
#define DMA_ENTRY_LIMIT "/sys/module/vfio_iommu_type1/parameters/dma_entry_limit"

struct memory_plan {
    bool has_nic;
    bool is_users;    /* their EAL arguments choose the memory */
    bool is_pinned;   /* a NIC's driver will lock all of it */
    bool is_physical; /* a NIC has no IOMMU, and so needs huge pages */
    bool is_huge;
    unsigned queues;           /* for a NIC that has RSS, unless the settings say */
    unsigned unlimited_queues; /* the same, were there no `mappable_bytes` */
    unsigned receive_queues;   /* of all the NICs */
    size_t mappable_bytes;     /* the most that VFIO can map; or SIZE_MAX */
    size_t lockable_bytes;     /* or SIZE_MAX */
    size_t needed_bytes;       /* of the kind that it gets */
    struct node_plan {
        size_t needed_bytes;
        size_t wanted_bytes; /* with what it can do without */
        size_t free_bytes;   /* in huge pages */
        size_t taken_bytes;  /* from those, at the start */
    } nodes[RTE_MAX_NUMA_NODES];
    size_t taken_bytes; /* in all */
};

void memory_plan(const struct settings *settings, struct memory_plan *plan);

/* Whether the user's own EAL arguments have an option that starts so. */
bool memory_user_chose(const struct settings *settings, const char *option);

/* The sizes that the plan and the port agree on. */
unsigned memory_receive_ring(const struct driver *driver, bool receives);
unsigned memory_receive_mbufs(const struct driver *driver, bool receives);
unsigned memory_staging_mbufs(unsigned transmit_queues);
unsigned memory_whole_frame_bytes(unsigned mtu);
