/* An rx ring as the datapath sees it. Its blocks go to the worker in batches, which are its jobs;
 * the judged ones then yield their kept packets one by one. Datapath thread only. */
#pragma once

#include "block/rx_ring.h"
#include "datapath/event_rate.h"
#include "datapath/journey.h"
#include "datapath/worker_instance.h"
#include "flow/burst.h"

#define RX_QUEUE_JOBS 128

struct job {
    struct batch batch;
    struct rx_queue *rx_queue;
    struct worker_instance *instance; /* NULL if the job was given up */
    enum drop cause;                  /* and then, why */
    uint64_t results_end;   /* in the receive queue's share of the results, over all laps */
    struct journey journey; /* only if the receive queue has an observer */
};

struct kept {
    struct packet packet;
    uint64_t rules;
    uint32_t index; /* in its block */
    uint32_t interface;
};

/* A judged block. */
struct origin {
    const struct job *job;
    uint32_t block_in_job;
    uint32_t link_type;
};

struct rx_queue {
    struct rx_ring *rx_ring;
    unsigned number;
    struct observer *observer; /* or NULL */

    uint64_t blocks_dispatched;
    uint64_t jobs_dispatched;
    uint64_t jobs_judged;
    uint64_t jobs_finished;
    uint64_t jobs_released;
    struct job jobs[RX_QUEUE_JOBS];

    /* The block being read is the first unfinished one, in the first unfinished job. */
    uint64_t blocks_finished;
    uint32_t block_in_job;
    uint32_t passed; /* its first packets, which have been dealt with and counted */
    bool is_reported;
    bool reading;
    uint32_t unsent; /* its packets that have not been kept, so far */
    uint32_t next;
    uint32_t count;
    struct kept kept[BLOCK_PACKETS];
};

enum rx_queue_state {
    RX_QUEUE_READY,   /* it has a kept packet */
    RX_QUEUE_JUDGING, /* its next block is not judged yet */
    RX_QUEUE_QUIET,   /* it has no sealed block */
    RX_QUEUE_ENDED,
};

/* Moves past blocks that hold nothing more, counting their packets. `earliest_ns` gets the time,
 * on the monotonic clock, before which the receive queue will yield nothing. */
enum rx_queue_state rx_queue_advance(struct rx_queue *rx_queue, struct counters *counters,
                                     const struct event_rate *event_rate, uint64_t *earliest_ns);

static inline const struct job *rx_queue_job(const struct rx_queue *rx_queue)
{
    return &rx_queue->jobs[rx_queue->jobs_finished % RX_QUEUE_JOBS];
}

static inline unsigned origin_queue(const struct origin *origin)
{
    return origin->job->rx_queue->rx_ring->settings.queue;
}

/* Of the block being read. */
static inline struct origin rx_queue_origin(const struct rx_queue *rx_queue)
{
    return (struct origin){rx_queue_job(rx_queue), rx_queue->block_in_job,
                           rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished)->link_type};
}

/* The other way to read a receive queue, which shows every packet. The first offers up to `most` of
 * them in the run's views, each with an origin, and says of the rest what rx_queue_advance would.
 * The second moves past those that were taken, which the caller counts. */
enum rx_queue_state rx_queue_offer(struct rx_queue *rx_queue, struct counters *counters,
                                   uint32_t most, struct run *run, struct origin origins[],
                                   uint64_t *earliest_ns);
void rx_queue_pass(struct rx_queue *rx_queue, uint32_t count, const struct event_rate *event_rate);

struct answer {
    uint32_t send_to;
    uint32_t record_count;
    uint32_t records_lost;
    uint32_t record_size;
    const uint8_t *records;
};

/* A kept packet as a kernel left it, and what else that says of it. */
struct answer origin_answer(const struct origin *origin, const struct kept *kept, unsigned kernel,
                            struct packet *packet);

/* Gives finished blocks back to the rx ring. Nothing may point into them any more. */
void rx_queue_release(struct rx_queue *rx_queue);

/* Whether a finished batch's results make sense. The worker could still change them afterwards, so
 * reading them stays within bounds whatever they hold. */
enum fault results_check(const struct worker_instance *instance, const struct batch *batch);
