/* The first step of a burst's flows, which spares most packets the other two. Order matters only
 * within a flow, and only if something happens to it. So each view, on any thread, looks its
 * packets up without changing anything, and notes the flows that are active: a rule with flows
 * wants one of their packets, or they may begin or end. A second pass then finishes with the
 * packets of all other flows, which are either unknown or past a cutoff, and lists the rest. */
#pragma once

#include "base/thread_pool.h"
#include "flow/fragments.h"
#include "flow/shard.h"
#include "flow/slice.h"

#define ACTIVE_BITS (1 << 17)

struct fast_path {
    struct shard *shards;
    unsigned shard_count;
    const struct fragments *fragments;
    bool is_exact; /* see tracker_new */

    /* For this burst. */
    const struct burst *burst;
    const struct flow_clock *clock;
    uint64_t latest_ns; /* of its last packet */
    struct flow_index indexes_by_hash[SHARDS_MOST];
    struct view_survey {
        uint32_t ordered; /* packets */
        bool is_disordered;
    } CACHE_ALIGNED surveys[BURST_VIEWS];
    _Atomic uint64_t active[ACTIVE_BITS / 64]; /* by hash */

    /* By a packet's place. */
    uint8_t fates[BURST_PACKETS];
    struct flow *flows[BURST_PACKETS];
    struct verdict verdicts[BURST_PACKETS];

    /* The burst's, but with a verdict for each packet that is left, and for no other. */
    struct block_view views[BURST_VIEWS];
    struct run runs[MAX_QUEUES];
};

/* Returns how many packets are left, which may be all. */
uint32_t fast_path_run(struct fast_path *fast_path, const struct burst *burst,
                       const struct flow_clock *clock, struct thread_pool *thread_pool);
