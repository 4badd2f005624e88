/* Reads, writes or clears a user buffer for a client, on a thread of its own, since that waits for
 * both the client and the worker. After the first line, which gives the size, come the client's
 * bytes for a write, a second line with the outcome, and the daemon's bytes for a read. Main thread
 * only. */
#pragma once

#include "base/thread.h"
#include "pipeline/pipeline.h"
#include "service/control.h"

struct buffer_request {
    struct pipeline *pipeline;
    struct thread thread;
    atomic_bool done;
    int fd;
    bool takes_bytes;
    struct buffer_move move;
};

/* Returns 1 once it has begun, and 0 while the one before it is still under way. */
int buffer_request_start(struct buffer_request *buffer_request, struct pipeline *pipeline,
                         struct client *client, const json_t *request, struct error *error);

/* Cuts any short. The pipeline has finished. */
void buffer_request_stop(struct buffer_request *buffer_request);
