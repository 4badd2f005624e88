/* How far a capture's files are behind the ports. Main thread only. */
#pragma once

#include "base/common.h"

struct pipeline;

/* It starts as zeros, and belongs to the pipeline. Its times are on the monotonic clock. */
struct judged_mark {
    uint64_t
        sure_ns; /* every older packet has been given to its sinks, or to their history queues */
    uint64_t seen_ns; /* likewise, once the datapath has ended the turn below */
    uint64_t seen_turn;
};

/* Times are since 1970. */
struct backlog {
    uint64_t now_ns;
    uint64_t written_to_ns;   /* every older packet is in a file, or in the record of losses */
    uint64_t delayed_from_ns; /* the oldest packet that waits for history's history queue; or 0 */
    uint64_t delay_ns;
};

/* Also hastens the writing. The first of several calls may tell of more backlog than there is. */
struct backlog pipeline_backlog(struct pipeline *pipeline, const char *capture);
