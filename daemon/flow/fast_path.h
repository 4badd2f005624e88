/* The first step of a burst, which spares most packets the other two. Order matters only within a
 * flow, and only if something happens to it. So each view, on any thread, looks its packets up
 * without changing anything, and notes the flows that are stirred: a rule wants one of their
 * packets, or they may begin or end. A second pass then finishes with the packets of all other
 * flows, which are either unknown or past a cutoff, and makes excerpts of the rest. */
#pragma once

#include "base/thread_pool.h"
#include "flow/fragments.h"
#include "flow/shard.h"
#include "flow/slice.h"

#define STIRRED_BITS (1 << 17)
#define BURST_VIEWS (MAX_QUEUES * RUN_VIEWS)

struct fast_path {
    struct shard *shards;
    unsigned shard_count;
    const struct fragments *fragments;
    bool is_exact; /* see tracker_new */

    /* For this burst. */
    const struct burst *burst;
    uint64_t latest_ns;
    struct flow_index indexes_by_hash[SHARDS_MOST];
    unsigned part_count;
    struct part {
        struct block_view view; /* what is taken of one; in the end, its excerpt */
        uint32_t place;         /* in the arrays by packet */
        uint32_t stirring;
        bool is_disordered;
    } CACHE_ALIGNED parts[BURST_VIEWS];
    _Atomic uint64_t stirred[STIRRED_BITS / 64]; /* by hash */

    /* By packet. */
    uint8_t fates[BURST_PACKETS];
    struct flow *flows[BURST_PACKETS];
    uint16_t indexes[BURST_PACKETS];
    uint32_t flow_hashes[BURST_PACKETS];
    uint64_t times[BURST_PACKETS];
    struct verdict verdicts[BURST_PACKETS];

    struct block_view excerpts[BURST_VIEWS];
    struct run runs[MAX_QUEUES];
};

/* Returns runs of the packets that are left, and sets `latest_ns` to the time of the burst's last.
 * Returns NULL, having changed nothing, if all must go the long way. */
const struct run *fast_path_run(struct fast_path *fast_path, const struct burst *burst,
                                struct thread_pool *thread_pool);
