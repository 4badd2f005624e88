/* Puts the kept packets of all receive queues in time order. A packet goes once no other receive
 * queue can still yield an older one, which a quiet receive queue shows by its watermark. A single
 * receive queue keeps its own order, whatever its times. Datapath thread only. */
#pragma once

#include "datapath/outlets.h"

#define MERGE_STEP_PACKETS 512

struct merge {
    struct rx_queue *rx_queues;
    unsigned rx_queue_count;
    uint64_t patience_ns; /* for a stalled queue; what it yields afterwards counts as late */
    uint64_t latest_ns;   /* of the packets passed on so far */
};

enum merge_result {
    MERGE_MORE,    /* it stopped to let other work in */
    MERGE_HOLDING, /* a packet waits for a watermark, and no doorbell will ring for that */
    MERGE_IDLE,
    MERGE_ENDED,
};

/* The time before which a receive queue is taken to yield nothing more. */
static inline uint64_t merge_stop_waiting(const struct merge *merge, enum rx_queue_state state,
                                          uint64_t earliest_ns, uint64_t now_ns)
{
    return state == RX_QUEUE_QUIET ? MAX(earliest_ns, now_ns - MIN(now_ns, merge->patience_ns))
                                   : earliest_ns;
}

/* For each packet that is passed on. */
static inline void merge_note_time(struct merge *merge, struct counters *counters, uint64_t time_ns)
{
    if (merge->rx_queue_count > 1 && time_ns < merge->latest_ns)
        counter_add(&counters->late, 1);
    merge->latest_ns = MAX(merge->latest_ns, time_ns);
}

/* Passes on a bounded number of packets, then releases the blocks that are finished. */
enum merge_result merge_step(struct merge *merge, struct outlets *outlets, uint64_t now_ns);
