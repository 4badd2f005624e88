/* Where packets come from: a DPDK port, a kernel interface or a file. */
#pragma once

#include "base/error.h"
#include "block/interfaces.h"
#include "block/rx_ring.h"

struct source {
    const struct source_ops *ops;
    struct link link;
    unsigned queue_count;
    bool in_cache; /* it is slow enough that its blocks are better left in cache */
};

/* What befell packets before receive saw them. Each may be COUNT_UNKNOWN, and none falls. */
struct source_counts {
    int64_t missed;    /* sound packets that were lost */
    int64_t errors;    /* frames that the device found damaged */
    int64_t rx_nombuf; /* times that the driver found no buffer to refill a ring with */
};

struct source_ops {
    /* A thread for each queue. Fills the rx ring until `stop` is set or the input ends; a live
     * source then takes what has arrived already. */
    int (*receive)(struct source *source, unsigned queue, struct rx_ring *rx_ring,
                   const atomic_bool *stop, struct error *error);
    /* Main thread. NULL for a file. */
    struct source_counts (*count)(struct source *source);
};
