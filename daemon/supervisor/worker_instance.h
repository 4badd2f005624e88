/* A rule set as one worker runs it. A reload brings a new instance, and so does a fault, though
 * that keeps the rule set and its number. Supervisor only, but for the channel. */
#pragma once

#include "datapath/worker_channel.h"
#include "ruleset/ruleset.h"

struct worker_instance {
    struct worker_channel channel;
    struct ruleset *ruleset;
    struct worker_process process;
    struct capacity capacity;
    struct shared worker_ring;
    struct worker_instance *next_retiring;
};

static inline const struct program *worker_instance_program(const struct worker_instance *instance)
{
    return instance->ruleset->program;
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
