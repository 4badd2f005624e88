/* Provides workers: the warm standby if there is one, or else a new one. Supervisor only. */
#pragma once

#include "base/event.h"
#include "supervisor/worker_instance.h"

struct standby {
    const struct settings *settings;
    const struct shared *arena;
    const struct shared *doorbell;
    unsigned rx_ring_count;
    size_t rx_ring_bytes;
    struct events *events;

    enum backend backend; /* of new workers; never `auto` */
    char no_gpu[512];     /* why `auto` is on the CPU */
    bool lost_gpu;        /* after it had worked */
    bool has_run;
    struct worker_process process;
    char no_standby[512]; /* why the latest could not start, or empty */
    uint64_t due_ns;      /* none is started before this */
    uint64_t delay_ns;
};

/* The first six fields are set. */
void standby_init(struct standby *standby);

/* A worker with the rule set loaded. With `may_leave_gpu`, `auto` goes over to the CPU if the GPU
 * cannot provide one. Returns NULL on failure. */
struct worker_instance *standby_provide(struct standby *standby, struct ruleset *ruleset,
                                        bool may_leave_gpu, struct paths *includes,
                                        struct error *error);

/* Returns whether it did: only `auto` can, and only once. */
bool standby_leave_gpu(struct standby *standby, const struct ruleset *ruleset, const char *why);

/* For a sound worker with nothing in flight: it becomes the standby if it can, or else is ended. */
void standby_dismiss(struct standby *standby, struct worker_process *process);

/* Replaces a standby that is missing or has died, at a pace that slows while that keeps failing. */
void standby_keep_warm(struct standby *standby, uint64_t generation);
