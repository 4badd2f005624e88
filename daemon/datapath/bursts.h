/* Takes the merge's place while any rule has to do with flows, since then every packet may matter,
 * kept or not; and while the merge cannot keep up with forwarding. It keeps the same order.
 * Datapath thread only. */
#pragma once

#include "datapath/convoy.h"
#include "datapath/history_queue.h"
#include "datapath/merge.h"
#include "flow/tracker.h"

struct bursts {
    bool own_time; /* the packets come from a file, and no other clock counts */
    struct tracker *tracker;
    struct history_queues history_queues;
    bool is_behind; /* the latest step had more packets than the merge takes in one */
    struct convoy convoy;
    struct burst burst;
    struct block_view views[MAX_QUEUES * RUN_VIEWS];
    struct origin origins[MAX_QUEUES * RUN_VIEWS];
};

/* Like merge_step, which it calls when it has nothing to do itself. */
enum merge_result bursts_step(struct bursts *bursts, struct merge *merge, struct outlets *outlets,
                              uint64_t now_ns);
