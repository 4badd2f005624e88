#pragma once

#include <pthread.h>

#include "base/error.h"

struct thread {
    pthread_t id;
    bool running;
};

/* Starts a named thread that leaves the process's signals to the main thread. */
int thread_start(struct thread *thread, const char *name, void *(*run)(void *), void *argument,
                 struct error *error);

/* Does nothing for a thread that never started. */
void thread_join(struct thread *thread);

/* Likewise. Returns false if it is still there after `patience_ns`, as on a frozen disk: what it
 * uses must then never be freed. */
bool thread_join_within(struct thread *thread, uint64_t patience_ns);

/* Breaks the thread out of blocking system calls until it ends. Returns false if it is still there
 * after `patience_ns`, as on a dead network disk: what it uses must then never be freed. */
bool thread_interrupt_and_join(struct thread *thread, uint64_t patience_ns);

/* The CPU time that it has used, or 0 if it is not running. */
uint64_t thread_cpu_ns(const struct thread *thread);

/* Keeps the calling thread on one core. */
int thread_pin(unsigned core, struct error *error);

/* Fails if that would. It leaves the calling thread as it was. */
int thread_check_core(unsigned core, struct error *error);

/* Gives the calling thread a high priority, if the process may and its niceness is 0. */
void thread_go_first(void);

/* The cores that this process may use. */
unsigned thread_core_count(void);
