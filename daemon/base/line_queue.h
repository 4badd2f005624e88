/* Lines on their way to a file or a socket that may stall, with a thread that does the waiting. A
 * line that finds the queue full, or cannot be written, is counted, and the count is written in its
 * place as soon as that works. Any thread may call these. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

/* The queue's thread calls these. The first two return whether they succeeded. */
struct line_sink {
    bool (*write)(void *context, const char *line, size_t size);
    bool (*write_loss)(void *context, uint64_t count);
    void (*close)(void *context); /* may be NULL */
    void *context;
};

struct line_queue_state {
    uint64_t queued;
    uint64_t lost;
    uint64_t stalled_ns; /* how long the write under way has taken */
    bool is_losing;      /* the count of a loss has yet to be written */
    bool has_ended;
};

/* Returns NULL on failure. */
struct line_queue *line_queue_open(const char *thread_name, size_t size_bytes,
                                   struct line_sink sink, struct error *error);

/* Copies the line. An urgent one may use an eighth more room. Returns false if it is lost. */
bool line_queue_put(struct line_queue *queue, const char *line, size_t size, bool is_urgent);

/* Returns whether the queue is less than half full, having waited up to `patience_ns` for that. */
bool line_queue_await_room(struct line_queue *queue, uint64_t patience_ns);

/* Waits briefly for the queue to empty. After one such wait in vain, there is none until it has. */
void line_queue_flush(struct line_queue *queue);

struct line_queue_state line_queue_state(struct line_queue *queue);

/* No more lines will come. The thread writes the rest, closes the sink and ends. */
void line_queue_end(struct line_queue *queue);

/* One thread only, as for the last. Ends it, and waits while the sink takes lines, but no longer
 * than `patience_ns`. Returns whether the thread has ended. */
bool line_queue_await_end(struct line_queue *queue, uint64_t patience_ns);

/* Drops what is queued. Returns false if the thread is stuck: the sink must then never be freed. */
bool line_queue_free(struct line_queue *queue);

/* A write that has taken this long is a stall. */
#define LINE_QUEUE_STALL_NS (5 * SECOND)
