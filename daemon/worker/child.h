/* A filter worker, as the daemon sees it. One thread at a time may use it, and it dies with the
 * thread that started it. */
#pragma once

#include <sys/types.h>

#include "worker/protocol.h"

struct child {
    pid_t pid; /* 0 when there is none */
    int socket;
    enum backend backend;
    bool is_inside; /* it is a thread of this process */
    char *folder;   /* for its own files; or NULL */
    struct capacity capacity;
    int signal; /* that ended it, once that is known */
};

/* What a program that can debug filters runs on a thread, in place of a worker. */
extern void *(*child_inside)(void *unused);

/* `backend` is not `auto`. */
int child_start(struct child *child, enum backend backend, struct error *error);

/* Sends a request and waits for its reply. `answer` may be NULL; the caller frees it. */
int child_ask(struct child *child, struct request *request, const struct shared *const memories[],
              struct bytes bytes, struct bytes *answer, struct error *error);

/* Gives it a folder, which goes with it, and puts that in the request. */
int child_provide_folder(struct child *child, struct request *request, struct error *error);

/* Starts a worker and opens its device. On failure there is no worker. */
int child_open(struct child *child, enum backend backend, const struct settings *settings,
               const struct shared *arena, const struct shared *doorbell, struct error *error);

/* Whether a worker that owes no reply has spoken or died, which means that it has failed. */
bool child_has_failed(const struct child *child);

/* Ends a worker that has failed, and puts the cause in `error`. */
void child_explain(struct child *child, struct error *error);

/* Ends the worker and any compiler that it has started. */
void child_kill(struct child *child);

/* Leaves `child` with no worker, and returns the one that it had. */
static inline struct child child_take(struct child *child)
{
    struct child taken = *child;
    child->pid = 0;
    return taken;
}
