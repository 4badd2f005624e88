/* Hands sealed blocks to the worker and takes the results back. It sends whatever an rx ring has as
 * soon as the worker has room, so batches are single blocks on a quiet link and grow with load.
 *
 * After a fault it takes back every block that has no verdict yet, and they wait in the arena for
 * the next worker instance. Datapath thread only, but for the atomic fields. */
#pragma once

#include "base/clock.h"
#include "datapath/rx_queue.h"

#define NOT_ABANDONED DROP_COUNT

struct dispatch {
    struct worker_channel *channel; /* and through next_live, the earlier ones still being merged */
    struct rx_queue *rx_queues;
    unsigned rx_queue_count;
    struct counters *counters;
    _Atomic(struct worker_channel *) offered; /* whoever clears this has it */
    _Atomic enum drop abandoned;              /* once set, what is not judged yet is dropped */

    /* The supervisor's. While it is odd no batch is sent, and once none is in flight, `held`
     * follows. */
    _Atomic uint64_t hold;
    _Atomic uint64_t held;

    unsigned next_rx_queue;
    uint64_t collected;
    struct job *flying[WORKER_RING_SLOTS];
    uint64_t waited_ns; /* for the oldest job in flight */
    uint64_t looked_ns;
    bool has_recovered; /* the offer that it took replaced a worker instance with a fault */
    bool has_news;      /* it has halted, taken an offer or retired a worker instance */
};

/* Collects, then dispatches. Returns whether anything moved. */
bool dispatch_step(struct dispatch *dispatch, uint64_t now_ns);

/* Lets go of worker instances that have nothing left in the merge. No sink may hold their packets.
 */
void dispatch_retire(struct dispatch *dispatch);

/* Any thread. The first cause stands. */
void dispatch_abandon(struct dispatch *dispatch, enum drop cause);

/* Adds up how long a worker has been waited for. A long gap between two looks means that this
 * thread was held up, or the whole process, and is not held against the worker. */
static inline uint64_t dispatch_time_waited(uint64_t looked_ns, uint64_t now_ns)
{
    return MIN(now_ns - looked_ns, 200 * MS);
}
