/* A filter worker, as the daemon sees it. One thread at a time may use it, and it dies with the
 * thread that started it. */
#pragma once

#include <sys/types.h>

#include "worker/protocol.h"

struct worker_process {
    pid_t pid; /* 0 when there is none */
    int socket;
    enum backend backend;
    bool is_inside; /* it is a thread of this process */
    char *folder;   /* for its own files; or NULL */
    struct capacity capacity;
    int signal; /* that ended it, once that is known */
};

/* What a program that can debug filters runs on a thread, in place of a worker. */
extern void *(*worker_process_inside)(void *unused);

/* `backend` is not `auto`. */
int worker_process_start(struct worker_process *process, enum backend backend, struct error *error);

/* Sends a request and waits for its reply. `answer` may be NULL; the caller frees it. */
int worker_process_ask(struct worker_process *process, struct request *request,
                       const struct shared *const memories[], struct bytes bytes,
                       struct bytes *answer, struct error *error);

/* Gives it a folder, which goes with it, and puts that in the request. */
int worker_process_provide_folder(struct worker_process *process, struct request *request,
                                  struct error *error);

/* Starts a worker and opens its device. On failure there is no worker. */
int worker_process_open(struct worker_process *process, enum backend backend,
                        const struct settings *settings, const struct shared *arena,
                        const struct shared *doorbell, struct error *error);

/* Whether a worker that owes no reply has spoken or died, which means that it has failed. */
bool worker_process_has_failed(const struct worker_process *process);

/* Ends a worker that has failed, and puts the cause in `error`. */
void worker_process_explain(struct worker_process *process, struct error *error);

/* Ends the worker and any compiler that it has started. */
void worker_process_kill(struct worker_process *process);

/* Leaves `process` with no worker, and returns the one that it had. */
static inline struct worker_process worker_process_take(struct worker_process *process)
{
    struct worker_process taken = *process;
    process->pid = 0;
    return taken;
}
