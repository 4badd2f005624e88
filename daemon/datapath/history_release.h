/* Sends what has waited in a history queue for long enough. The datapath's thread chooses the
 * packets and commits them, and its helpers share the copying. */
#pragma once

#include "base/thread_pool.h"
#include "datapath/backpressure.h"
#include "datapath/history_queue.h"

enum history_queue_state {
    HISTORY_QUEUE_IDLE,
    HISTORY_QUEUE_MORE,
    HISTORY_QUEUE_FULL, /* its sink has no room */
};

struct history_release {
    const struct history_ring *history;
    const struct backpressure *backpressure;
    struct thread_pool *thread_pool; /* or NULL */
    uint64_t clock_ns; /* with none, packets are due only once the history has let them go */
};

/* Sends a bounded number. Only a packet that the ring is about to overwrite can be lost to a full
 * sink. */
enum history_queue_state history_release(const struct history_release *release,
                                         struct history_queue *queue);
