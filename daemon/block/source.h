/* Where packets come from: a DPDK port, a kernel interface or a file. */
#pragma once

#include "base/error.h"
#include "block/interfaces.h"
#include "block/rx_ring.h"

struct source {
    const struct source_ops *ops;
    struct link link;
    unsigned queue_count;
    bool has_direction; /* it marks the packets that the host has sent */
    bool in_cache;      /* it is slow enough that its blocks are better left in cache */
    bool is_urgent;     /* its ring may last less than the scheduler gives another thread */
};

struct source_ops {
    /* A thread for each queue. Fills the rx ring until `stop` is set or the input ends; a live
     * source then takes what has arrived already. */
    int (*receive)(struct source *source, unsigned queue, struct rx_ring *rx_ring,
                   const atomic_bool *stop, struct error *error);
    /* Main thread. NULL for a file. */
    struct source_counts (*count)(struct source *source);
};
