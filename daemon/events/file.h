/* The events file. A thread of its own writes it, and starts a new one when it is moved away. */
#pragma once

#include "base/counter.h"
#include "base/line_queue.h"

/* For the file, and as much again for the journal. */
#define EVENT_QUEUE_BYTES (16 * MIB)

struct event_file {
    char *path; /* "-" is standard output */
    struct line_queue *queue;
    counter generation;      /* the latest event's */
    atomic_int failure;      /* the errno of the last write, or 0 */
    struct event_file *next; /* the owner's */

    /* The thread's. */
    int fd;
    bool is_astray; /* it has been moved, and no new one could be made */
};

/* May wait for the disk. Both return NULL on failure. The second takes over the descriptor. */
struct event_file *event_file_open(const char *path, struct error *error);
struct event_file *event_file_adopt(const char *path, int fd, struct error *error);

/* Drops what is still queued. Accepts NULL. */
void event_file_free(struct event_file *file);
