/* The slow path between the daemon and a worker: requests and replies on a stream socket, each
 * followed by bytes as fd_write_bytes sends them. Each request gets one reply. A worker that fails
 * later says why in one more reply, and exits.
 *
 * A process either compiles or judges, whichever it is asked first. Judging needs far less of the
 * host, so that kind is confined far more tightly. */
#pragma once

#include <limits.h>

#include "base/file.h"
#include "block/shared.h"
#include "rules/program.h"

#define WORKER_SOCKET_FD 3
#define WORKER_PROTOCOL 6

enum request_kind {
    REQUEST_COMPILE, /* bytes: a program. The reply's bytes are the image of one pass. */
    REQUEST_OPEN,    /* memory: the arena, and a page with the daemon's doorbell */
    REQUEST_LIST,    /* memory: a list's table, for the next load. They come in order of kind. */
    REQUEST_LOAD,    /* memory: the worker ring. Bytes: a program, and then its images. */
    REQUEST_UNLOAD,  /* no batch is in flight, and the worker is reusable */
    REQUEST_FETCH,   /* no batch is in flight. Memory: for a user buffer's content. */
    REQUEST_STORE,   /* likewise, with its new content; or none, for zeros */
};

#define REQUEST_MEMORIES 2

struct request {
    uint32_t protocol;
    uint32_t kind;
    uint32_t spin; /* the worker's first thread never sleeps */
    uint32_t one_thread;
    uint32_t pass;
    uint32_t buffer;       /* among that pass's */
    uint32_t architecture; /* to compile for; 0 is a typical one */
    uint32_t memory_count;
    uint32_t list_kind;
    uint64_t list_rules; /* those that name the list, and any of their kernels' own bits */
    struct shared_name memories[REQUEST_MEMORIES];
    uint64_t image_bytes[MAX_PASSES];
    char folder[PATH_MAX]; /* for a compiler's or a driver's files; the daemon removes it */
    char device[128];
};

/* What an open worker can do. */
struct capacity {
    uint32_t depth;       /* batches in flight that keep it busy */
    uint32_t batch_bytes; /* a batch of several blocks should not be larger */
    uint32_t architecture;
    uint32_t reusable;     /* filters cannot have harmed it, so it may load another program */
    uint32_t is_exclusive; /* its device is set to let in one process at a time */
    char device[128];
};

struct reply {
    int32_t result; /* 0, or -1 with `error` filled */
    struct capacity capacity;
    struct error error;
};

/* The daemon's side. `memories` has `request->memory_count` of them. A worker that cannot take a
 * request has died, which its reply then shows. */
void request_send(int socket, struct request *request, const struct shared *const memories[],
                  struct bytes bytes);

/* The worker's side, on a socket that is WORKER_SOCKET_FD unless this names another. */
extern int worker_socket;

/* `fds` gets one for each memory, or -1. Returns false once the daemon has gone.
 */
bool request_receive(struct request *request, int fds[REQUEST_MEMORIES], struct bytes *bytes);
bool reply_send(const struct reply *reply, struct bytes bytes);
