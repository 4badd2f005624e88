/* The datapath's end of a worker instance: its ring, and the policy for what it judges. Each block
 * is judged through exactly one channel.
 *
 * The supervisor offers a channel to the datapath, which takes it between two blocks. Once the
 * datapath has moved on, and has passed on all that this one judged, it is retired. */
#pragma once

#include "block/worker_ring.h"
#include "datapath/policy.h"

enum fault {
    FAULT_NONE,
    FAULT_WORKER_GONE,
    FAULT_TIMEOUT,
    FAULT_NONSENSE, /* the results failed the check */
    FAULT_SCRIBBLE, /* a kernel wrote to its block's header */
};

struct worker_channel {
    /* The supervisor's, and constant once offered. */
    const struct policy *policy;
    struct worker_ring *ring;
    size_t results_bytes; /* each receive queue's share of the ring's results */
    unsigned depth;       /* the most batches in flight */
    size_t batch_bytes;
    uint64_t timeout_ns;
    uint64_t aside; /* a bit for each kernel that has been set aside */

    /* The supervisor's until it is offered, and then the datapath's. */
    uint64_t submitted; /* batches */
    struct {
        uint64_t used; /* over all laps */
        uint64_t freed;
    } results[MAX_QUEUES];
    uint64_t unfinished_jobs;
    struct worker_channel *next_live;

    _Atomic enum fault fault; /* either may set it, and the first stands */
    atomic_bool halted;       /* after a fault; setting it publishes the suspects */
    unsigned suspect_count;
    struct batch suspects[WORKER_RING_SLOTS]; /* what was in flight */
    atomic_bool retired;
};

static inline void worker_channel_fail(struct worker_channel *channel, enum fault fault)
{
    enum fault none = FAULT_NONE;
    atomic_compare_exchange_strong(&channel->fault, &none, fault);
}

static inline const uint8_t *worker_channel_results(const struct worker_channel *channel,
                                                    const struct batch *batch)
{
    return channel->ring->results + batch->results_offset;
}

/* Whether a finished batch's results make sense. The worker could still change them afterwards, so
 * reading them stays within bounds whatever they hold. */
enum fault worker_channel_check(const struct worker_channel *channel, const struct batch *batch);
