/* Threads that help one other, the leader, through short bursts of work. A helper that is asleep
 * holds nobody up: the leader does whatever has not been taken. */
#pragma once

#include "base/bell.h"
#include "base/thread.h"

#define GANG_MOST 7

typedef void gang_task(void *context, unsigned number);

/* With no helpers, zeros will do. */
struct gang {
    unsigned helper_count;
    struct thread helpers[GANG_MOST];
    atomic_bool quitting;
    struct bell bell;
    gang_task *task;
    void *context;
    atomic_int untaken; /* setting it publishes the two above */
    atomic_int unfinished CACHE_ALIGNED;
};

/* On failure too, the caller calls gang_stop. */
int gang_start(struct gang *gang, const char *name, unsigned helper_count, struct error *error);
void gang_stop(struct gang *gang);

/* Returns once the task has been run for each number below `count`. With a NULL gang, the leader
 * works alone. */
void gang_run(struct gang *gang, gang_task *task, void *context, unsigned count);
