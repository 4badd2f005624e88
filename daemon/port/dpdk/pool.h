#pragma once

#include <rte_mempool.h>

#include "base/error.h"

struct pool_settings {
    unsigned mbuf_count;
    unsigned data_bytes; /* in each, after the headroom */
    unsigned cache_size;
    unsigned flags; /* RTE_MEMPOOL_F_* */
    int socket;
    bool is_packed; /* for a NIC without huge pages: buffers may straddle small ones */
};

/* A pool of mbufs. It differs from rte_pktmbuf_pool_create in taking flags. NULL on failure. */
struct rte_mempool *pool_create(const struct pool_settings *settings, struct error *error);
