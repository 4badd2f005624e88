/* Threads that help one other, the leader, through short bursts of work. A helper that is asleep
 * holds nobody up: each member does its own share of the tasks, and then whatever has not been
 * taken. So a task's number mostly stays with one thread, whose caches still hold its data. */
#pragma once

#include "base/bell.h"
#include "base/thread.h"

#define GANG_MOST 7

typedef void gang_task(void *context, unsigned number);

/* It starts as zeros. */
struct gang {
    unsigned helper_count;
    struct thread helpers[GANG_MOST];
    atomic_uint joined;
    atomic_bool quitting;
    struct bell bell;
    gang_task *task;
    void *context;
    unsigned member_count;
    atomic_uint unfinished CACHE_ALIGNED;
    struct {
        atomic_int untaken CACHE_ALIGNED; /* setting it publishes the task and its context */
    } shares[GANG_MOST + 1];
};

/* On failure too, the caller calls gang_stop. */
int gang_start(struct gang *gang, const char *name, unsigned helper_count, struct error *error);
void gang_stop(struct gang *gang);

/* Returns once the task has been run for each number below `count`. With a NULL gang, the leader
 * works alone. */
void gang_run(struct gang *gang, gang_task *task, void *context, unsigned count);

/* Waits for what another member is about to do. */
void gang_await(const atomic_uint *word, unsigned value);
