/* Threads that help one other, the leader, through short bursts of work. A helper that is asleep
 * holds nobody up: each member does its own share of the tasks, and then whatever has not been
 * taken. So a task's number mostly stays with one thread, whose caches still hold its data. */
#pragma once

#include "base/doorbell.h"
#include "base/thread.h"

#define THREAD_POOL_MOST 11

typedef void thread_pool_task(void *context, unsigned number);

/* It starts as zeros. */
struct thread_pool {
    unsigned helper_count;
    struct thread helpers[THREAD_POOL_MOST];
    atomic_uint joined;
    atomic_bool quitting;
    struct doorbell doorbell;
    atomic_uint resting; /* so many helpers, the last, take no tasks */
    struct doorbell rest_doorbell;
    thread_pool_task *task;
    void *context;
    unsigned member_count;
    atomic_uint unfinished CACHE_ALIGNED;
    struct {
        atomic_int untaken CACHE_ALIGNED; /* setting it publishes the task and its context */
    } shares[THREAD_POOL_MOST + 1];
};

/* On failure too, the caller calls thread_pool_stop. */
int thread_pool_start(struct thread_pool *thread_pool, const char *name, unsigned helper_count,
                      struct error *error);
void thread_pool_stop(struct thread_pool *thread_pool);

/* Any thread. Keeps so many helpers asleep from now on, which frees their cores. */
void thread_pool_rest(struct thread_pool *thread_pool, unsigned count);

/* Returns once the task has been run for each number below `count`. With a NULL thread pool, the
 * leader works alone. */
void thread_pool_run(struct thread_pool *thread_pool, thread_pool_task *task, void *context,
                     unsigned count);

/* The calling thread's number: from 1 to THREAD_POOL_MOST for a helper, and otherwise 0. */
unsigned thread_pool_member(void);

/* Waits for what another member is about to do. */
void thread_pool_await(const atomic_uint *word, unsigned value);

/* One step of such a wait. `spins` starts as 0. */
void thread_pool_pause(unsigned *spins);

/* The members that take tasks. It may change at any time. */
static inline unsigned thread_pool_size(const struct thread_pool *thread_pool)
{
    return thread_pool ? MAX(thread_pool->member_count, 1) - thread_pool->resting : 1;
}
