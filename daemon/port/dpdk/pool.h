#pragma once

#include <rte_mempool.h>

#include "base/error.h"

/* What reaches the buffers, which decides where they lie if DPDK has no huge pages. */
enum pool_memory {
    POOL_DMA,    /* a device, which needs each within a page */
    POOL_IOMMU,  /* a NIC to which small pages are contiguous */
    POOL_NO_DMA, /* only this process */
};

struct pool_settings {
    unsigned mbuf_count;
    unsigned data_bytes; /* in each, after the headroom */
    unsigned cache_size;
    unsigned flags; /* RTE_MEMPOOL_F_* */
    int socket;
    enum pool_memory memory;
};

/* A pool of mbufs. It differs from rte_pktmbuf_pool_create in taking flags. NULL on failure. */
struct rte_mempool *pool_create(const struct pool_settings *settings, struct error *error);
