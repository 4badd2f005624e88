/* A rule set as one worker runs it. Each block is judged by exactly one worker instance. A reload
 * brings a new one, and so does a fault, though that keeps the rule set and its number.
 *
 * The supervisor makes it and offers it to the datapath, which takes it between two blocks. Once
 * the datapath has moved on, and has merged all that this one judged, it is retired. */
#pragma once

#include "ruleset/ruleset.h"

enum fault {
    FAULT_NONE,
    FAULT_WORKER_GONE,
    FAULT_TIMEOUT,
    FAULT_NONSENSE, /* the results failed the check */
    FAULT_SCRIBBLE, /* a kernel wrote to its block's header */
};

struct worker_instance {
    /* The supervisor's, and constant once offered, but for the worker. */
    struct ruleset *ruleset;
    struct worker_process process;
    struct capacity capacity;
    struct shared worker_ring;
    size_t results_bytes; /* each rx ring's share of the worker ring's results */
    uint64_t aside;       /* a bit for each kernel that has been set aside */
    struct worker_instance *next_retiring;

    /* The supervisor's until it is offered, and then the datapath's. */
    uint64_t submitted; /* batches */
    struct {
        uint64_t used; /* over all laps */
        uint64_t freed;
    } results[MAX_QUEUES];
    uint64_t unfinished_jobs;
    struct worker_instance *next_live;

    _Atomic enum fault fault; /* either may set it, and the first stands */
    atomic_bool halted;       /* after a fault; setting it publishes the suspects */
    unsigned suspect_count;
    struct batch suspects[WORKER_RING_SLOTS]; /* what was in flight */
    atomic_bool retired;
};

static inline struct worker_ring *
worker_instance_worker_ring(const struct worker_instance *instance)
{
    return instance->worker_ring.data;
}

static inline const struct program *worker_instance_program(const struct worker_instance *instance)
{
    return instance->ruleset->program;
}

static inline void worker_instance_fail(struct worker_instance *instance, enum fault fault)
{
    enum fault none = FAULT_NONE;
    atomic_compare_exchange_strong(&instance->fault, &none, fault);
}

/* Takes over an open worker and has it load the rule set, which has been built for it. The caller
 * accounts for the rule set's users. Returns NULL on failure, and the worker is then ended. */
struct worker_instance *worker_instance_new(struct ruleset *ruleset, struct worker_process *process,
                                            unsigned rx_ring_count, size_t rx_ring_bytes, bool spin,
                                            struct error *error);
void worker_instance_free(struct worker_instance *instance);

/* Ends the worker of a worker instance that has a fault, and puts the cause in `error`. */
void worker_instance_explain(struct worker_instance *instance, struct error *error);

/* Once halted: a bit for each kernel that was running on a suspect. */
uint64_t worker_instance_running_kernels(const struct worker_instance *instance);
