/* What a pipeline consists of; shared by the files that build it, run it and count for it. */
#pragma once

#include "output/tail_clients.h"
#include "pipeline/backlog.h"
#include "pipeline/core_share.h"
#include "pipeline/pipeline.h"
#include "supervisor/supervisor.h"

struct receiver {
    struct pipeline *pipeline;
    const struct input *input;
    unsigned queue;
    struct rx_ring *rx_ring;
    struct thread thread;
    atomic_bool failed; /* setting it publishes `error` */
    struct error error;
    uint64_t seen_ns; /* the main thread's: the rx ring's watermark when it last looked */
};

struct pipeline {
    const struct settings *settings;
    struct inputs inputs;
    struct shared arena;
    struct shared doorbell; /* the datapath's, on a page of its own that a worker may write */
    size_t rx_ring_bytes;
    struct receiver *receivers;
    struct rx_queue *rx_queues;
    struct events *events;
    struct thread_pool thread_pool; /* the datapath's helpers */
    struct datapath datapath;
    struct supervisor supervisor;
    struct tail_clients tail_clients;
    struct flow_memory flow_memory; /* the reloading thread's; others use the rule set's copy */
    atomic_bool stopping;
    char problems[PROBLEM_COUNT][STATS_TEXT_BYTES]; /* under the lock; empty for none */

    /* The main thread's. */
    counter reloads[2]; /* failed, and succeeded */
    struct judged_mark judged;
    unsigned spare_cores;
    struct core_share core_share;
    uint64_t started_ns;
    uint64_t draining_ns; /* since when a signal or a failure has called for an end; else 0 */
    bool recovers_to_end; /* a worker has been down since then */
    uint64_t progress_ns; /* when a sink last moved, or had nothing to move */
    uint64_t sent;        /* by all sinks, then */
    uint64_t counted_ns;  /* when the interfaces last got their counts */
    uint64_t ended_ns;    /* when it found that the datapath had ended; else 0 */
    uint64_t seen_turns;  /* the datapath's, when it last looked */
};

/* Reads the kernels and lists that the settings name. What their flows need is added to `memory`,
 * and stays there on failure too. Returns NULL on failure. */
struct ruleset *pipeline_read_rules(struct pipeline *pipeline, const struct settings *settings,
                                    struct flow_memory *memory, struct error *error);

/* For a reader, when its files show another kind of link. */
int pipeline_adapt_to_new_link(void *context, struct error *error);

/* Brings the counts in the table of interfaces up to date. Main thread, holding the lock. */
void pipeline_count_interfaces(struct pipeline *pipeline);

/* Adds those that health.c keeps. Any thread, holding the lock. */
void pipeline_list_problems(const struct pipeline *pipeline, struct stats *stats);

static inline void pipeline_lock(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->supervisor.lock);
}

static inline void pipeline_unlock(struct pipeline *pipeline)
{
    pthread_mutex_unlock(&pipeline->supervisor.lock);
}
