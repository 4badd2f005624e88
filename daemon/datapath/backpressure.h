/* After a fault, the packets that waited in the arena are judged faster than any sink takes
 * them. So for a while a full one is waited for, as long as the delay that the fault caused goes on
 * shrinking. One that is too slow for that loses its own packets, as at any time. Datapath thread
 * only, but for `draining`. */
#pragma once

#include "datapath/rx_queue.h"

struct backpressure {
    const struct rx_queue *rx_queues;
    unsigned rx_queue_count;
    uint64_t end_ns;
    double fill_most;     /* of any rx ring */
    atomic_bool draining; /* the run is ending, and there is no more time for it */
};

/* The share that is in use of the fullest rx ring. */
double backpressure_fullest(const struct backpressure *backpressure);

/* When a worker takes over from one that failed. */
void backpressure_begin(struct backpressure *backpressure, uint64_t now_ns);

/* Whether a packet may wait on, for a sink that has taken nothing for `stalled_ns`. */
bool backpressure_allows(const struct backpressure *backpressure, const struct packet *packet,
                         uint64_t stalled_ns);
