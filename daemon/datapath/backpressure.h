/* Whether the datapath waits for a sink that is full. One that is too slow loses its own packets,
 * so there are only four cases.
 *
 * - A blocking run waits for as long as it takes.
 * - After a fault, the packets that waited in the arena are judged faster than any sink takes them.
 *   So it waits for as long as the delay that the fault caused goes on shrinking.
 * - With helpers, it waits for about as long as one thread would have taken to copy the packets.
 *   Being faster than one thread must not mean overrunning a sink sooner.
 * - With helpers, a spool fills in less time than its thread may have to wait for a core. So unless
 *   a port would be delayed, it waits while the packets are new and the rx rings nearly empty. */
#pragma once

#include "datapath/rx_queue.h"

struct backpressure {
    const struct rx_queue *rx_queues;
    unsigned rx_queue_count;
    struct worker_channel *const *live; /* dispatch's list, whose policies have the sinks */
    bool is_blocking;
    bool has_helpers; /* for this burst */

    /* Since the latest fault. */
    uint64_t end_ns;
    double fill_most; /* of any rx ring */

    atomic_bool is_flooded; /* it fell too far behind for a pause, and has not caught up */

    /* The main thread's. */
    atomic_bool draining; /* the run is ending, and has no more time to recover from a fault */
    atomic_bool given_up; /* wait for nothing any more */
};

/* A sink that several policies share comes up once for each. */
#define FOR_EACH_SINK(backpressure)                                                                \
    for (const struct worker_channel *live = *(backpressure)->live; live; live = live->next_live)  \
        for (struct sink *const *each = live->policy->sinks;                                       \
             each < live->policy->sinks + live->policy->sink_count; each++)

/* Datapath thread. When a worker takes over from one that failed. */
void backpressure_begin(struct backpressure *backpressure, uint64_t now_ns);

/* The thread that may commit to that queue, when it has no room for the rest of the packets, from
 * `first` on. Waits a little and returns true, or else they are lost. `until_ns` starts as 0. */
bool backpressure_wait(const struct backpressure *backpressure, struct sink *sink,
                       const struct sink_packets *packets, uint32_t first, uint64_t *until_ns);

/* Datapath thread. Whether packets are piling up in an rx ring. */
bool backpressure_is_behind(const struct backpressure *backpressure);

/* Any thread. Likewise, but only once the pile has been larger than a short pause leaves. It learns
 * only from its calls, so the datapath makes one for each burst. */
bool backpressure_is_losing_ground(struct backpressure *backpressure);

/* Datapath thread. Whether one is so full that packets are being dropped, or are about to be. */
bool backpressure_is_overloaded(const struct backpressure *backpressure);

static inline enum loss backpressure_loss(const struct backpressure *backpressure)
{
    return backpressure->is_blocking ? LOSS_SHUTDOWN : LOSS_QUEUE_FULL;
}

/* Datapath thread, with no helper at work. As sink_ops.push, for every sink. */
bool backpressure_push(const struct backpressure *backpressure, bool now);

/* Whether every sink has sent or lost all that it was given. */
bool backpressure_is_relieved(const struct backpressure *backpressure);
