/* A rule set as one worker runs it. Each block is judged by exactly one generation. A reload brings
 * a new one, and so does a fault, though that keeps the rule set and its number.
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

struct generation {
    /* The supervisor's, and constant once offered, but for the worker. */
    struct ruleset *ruleset;
    struct worker_process process;
    struct capacity capacity;
    struct shared exchange;
    size_t results_bytes; /* each lane's share of the exchange's results */
    uint64_t aside;       /* a bit for each kernel that has been set aside */
    struct generation *next_retiring;

    /* The supervisor's until it is offered, and then the datapath's. */
    uint64_t submitted; /* batches */
    struct {
        uint64_t used; /* over all laps */
        uint64_t freed;
    } results[MAX_QUEUES];
    uint64_t unfinished_jobs;
    struct generation *next_live;

    _Atomic enum fault fault; /* either may set it, and the first stands */
    atomic_bool halted;       /* after a fault; setting it publishes the suspects */
    unsigned suspect_count;
    struct batch suspects[EXCHANGE_SLOTS]; /* what was in flight */
    atomic_bool retired;
};

static inline struct exchange *generation_exchange(const struct generation *generation)
{
    return generation->exchange.data;
}

static inline const struct program *generation_program(const struct generation *generation)
{
    return generation->ruleset->program;
}

static inline void generation_fail(struct generation *generation, enum fault fault)
{
    enum fault none = FAULT_NONE;
    atomic_compare_exchange_strong(&generation->fault, &none, fault);
}

/* Takes over an open worker and has it load the rule set, which has been built for it. The caller
 * accounts for the rule set's users. Returns NULL on failure, and the worker is then ended. */
struct generation *generation_new(struct ruleset *ruleset, struct worker_process *process,
                                  unsigned lane_count, size_t lane_bytes, bool spin,
                                  struct error *error);
void generation_free(struct generation *generation);

/* Ends the worker of a generation that has a fault, and puts the cause in `error`. */
void generation_explain(struct generation *generation, struct error *error);

/* Once halted: a bit for each kernel that was running on a suspect. */
uint64_t generation_running_kernels(const struct generation *generation);
