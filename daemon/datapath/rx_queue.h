/* An rx ring as the datapath sees it. Its blocks go to the worker in batches, which are its jobs;
 * the judged ones are then offered to bursts. Datapath thread only. */
#pragma once

#include "block/burst.h"
#include "block/rx_ring.h"
#include "datapath/worker_channel.h"

#define RX_QUEUE_JOBS 128

struct job {
    struct batch batch;
    struct rx_queue *rx_queue;
    struct worker_channel *channel; /* NULL if the job was given up */
    enum drop cause;                /* and then, why */
    uint64_t results_end;           /* in the receive queue's share of the results, over all laps */
};

struct rx_queue {
    struct rx_ring *rx_ring;
    unsigned number;

    uint64_t blocks_dispatched;
    uint64_t jobs_dispatched;
    uint64_t jobs_judged;
    uint64_t jobs_finished;
    struct job jobs[RX_QUEUE_JOBS];

    /* The first unfinished block, in the first unfinished job. */
    uint64_t blocks_finished;
    uint32_t block_in_job;
    uint32_t passed; /* its first packets, which have been dealt with and counted */
};

/* What follows the packets that a receive queue has offered. */
enum rx_queue_state {
    RX_QUEUE_SEALED, /* a block, judged or not */
    RX_QUEUE_QUIET,
    RX_QUEUE_ENDED,
};

struct offer_terms {
    uint32_t most;     /* verdicts; but any one block may be offered */
    bool tracks_flows; /* every packet may matter, and counts as a verdict */
    bool finds_names;  /* likewise for these three */
    bool dedups;
    bool balances;
    bool has_history; /* some go there, as the policy says */
    bool holds_all;   /* or all do */
    bool uses_packet_time;
};

/* First moves past the blocks that need nothing but counting. Then offers judged packets in the
 * run's views. `earliest_ns` gets the time, on the monotonic clock, before which the receive queue
 * will yield nothing else. */
enum rx_queue_state rx_queue_offer(struct rx_queue *rx_queue, const struct offer_terms *terms,
                                   struct counters *counters, struct run *run,
                                   uint64_t *earliest_ns);

/* Moves past what is left of that run, which the caller counts, and gives finished blocks back to
 * the rx ring. Nothing may point into them any more. */
void rx_queue_release(struct rx_queue *rx_queue, const struct run *run);
