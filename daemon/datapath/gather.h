/* Gathers the judged packets of all receive queues into a burst. A packet goes once no other queue
 * can still yield an older one, which a quiet queue shows by its watermark. Datapath thread only.
 */
#pragma once

#include "datapath/rx_queue.h"

enum progress {
    PROGRESS_MORE,    /* there is work, or may be at once */
    PROGRESS_HOLDING, /* a packet waits for something that rings no doorbell, such as a watermark */
    PROGRESS_IDLE,
    PROGRESS_ENDED,
};

struct gather {
    struct rx_queue *rx_queues;
    unsigned rx_queue_count;
    uint64_t stall_timeout_ns; /* what a queue yields after a longer stall counts as late */
    struct burst burst;
};

/* Leaves the burst trimmed. It has packets only with PROGRESS_MORE. The terms' `most` is for all
 * the queues together. */
enum progress gather_burst(struct gather *gather, struct offer_terms terms,
                           struct counters *counters, uint64_t now_ns);

/* After each burst, empty or not. */
void gather_release(struct gather *gather);
