/* Takes the merge's place while any rule has to do with flows, since then every packet may matter,
 * kept or not; and while the merge cannot keep up with forwarding. It keeps the same order.
 * Datapath thread only. */
#pragma once

#include "datapath/convoy.h"
#include "datapath/delay.h"
#include "datapath/merge.h"
#include "flow/tracker.h"

struct rounds {
    bool own_time; /* the packets come from a file, and no other clock counts */
    struct tracker *tracker;
    struct delays delays;
    bool is_behind; /* the latest step had more packets than the merge takes in one */
    struct convoy convoy;
    struct round round;
    struct span spans[MAX_QUEUES * RUN_SPANS];
    struct origin origins[MAX_QUEUES * RUN_SPANS];
};

/* Like merge_step, which it calls when it has nothing to do itself. */
enum merge_result rounds_step(struct rounds *rounds, struct merge *merge, struct outlets *outlets,
                              uint64_t now_ns);
