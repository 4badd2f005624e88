#include "base/line_queue.h"

#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

#define FLUSH_NS (500 * MS)
#define RETRY_NS SECOND
#define LOOK_NS (50 * MS)

struct line {
    struct line *next;
    uint64_t lost_before;
    size_t size;
    char text[];
};

struct line_queue {
    struct line_sink sink;
    struct thread thread;
    size_t size_bytes;

    pthread_mutex_t lock; /* for the rest; never held while the sink is called */
    pthread_cond_t has_work;
    pthread_cond_t has_moved;
    struct line *first; /* stays until it has been written */
    struct line **end;
    size_t used_bytes;
    uint64_t queued;
    uint64_t lost;
    uint64_t lost_at_end; /* after the last line in the queue */
    uint64_t told;        /* of `lost` */
    uint64_t writing_since_ns;
    bool is_behind;
    bool is_ending;
    bool is_abandoned;
    bool has_ended;
};

/* Returns false at the deadline. */
static bool wait_until(struct line_queue *queue, pthread_cond_t *condition, uint64_t deadline_ns)
{
    struct timespec deadline = clock_timespec(deadline_ns);
    return pthread_cond_timedwait(condition, &queue->lock, &deadline) == 0;
}

/* Writes the count of the losses up to here, and then the first line if there is one. `untold`
 * holds those of the losses that are behind the thread. */
static void write_next(struct line_queue *queue, uint64_t *untold)
{
    const struct line_sink *sink = &queue->sink;
    struct line *line = queue->first;
    *untold += line ? line->lost_before : queue->lost_at_end;
    queue->lost_at_end = line ? queue->lost_at_end : 0;
    queue->writing_since_ns = clock_now();
    pthread_mutex_unlock(&queue->lock);
    uint64_t told = *untold && sink->write_loss(sink->context, *untold) ? *untold : 0;
    bool failed = line && !sink->write(sink->context, line->text, line->size);
    pthread_mutex_lock(&queue->lock);
    queue->writing_since_ns = 0;
    queue->told += told;
    queue->lost += failed;
    *untold = *untold - told + failed;
    if (!line)
        return;
    if (!(queue->first = line->next))
        queue->end = &queue->first;
    queue->is_behind &= queue->first != NULL;
    queue->used_bytes -= sizeof *line + line->size;
    queue->queued--;
    free(line);
    pthread_cond_broadcast(&queue->has_moved);
}

static void *run(void *argument)
{
    struct line_queue *queue = argument;
    uint64_t untold = 0;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_abandoned) {
        if (!queue->first && !queue->is_ending && !queue->lost_at_end)
            wait_until(queue, &queue->has_work, clock_now() + RETRY_NS);
        bool is_last = !queue->first && queue->is_ending;
        write_next(queue, &untold);
        if (is_last)
            break;
    }
    queue->writing_since_ns = clock_now();
    pthread_mutex_unlock(&queue->lock);
    if (queue->sink.close)
        queue->sink.close(queue->sink.context);
    pthread_mutex_lock(&queue->lock);
    queue->writing_since_ns = 0;
    queue->has_ended = true;
    pthread_cond_broadcast(&queue->has_moved);
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

struct line_queue *line_queue_open(const char *thread_name, size_t size_bytes,
                                   struct line_sink sink, struct error *error)
{
    struct line_queue *queue = allocate(sizeof *queue);
    *queue = (struct line_queue){sink, .size_bytes = size_bytes, .end = &queue->first};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->has_work, &monotonic);
    pthread_cond_init(&queue->has_moved, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&queue->lock, NULL);
    if (thread_start(&queue->thread, thread_name, run, queue, error) == 0)
        return queue;
    free(queue);
    return NULL;
}

bool line_queue_put(struct line_queue *queue, const char *line, size_t size, bool is_urgent)
{
    struct line *item = must(malloc(sizeof *item + size));
    memcpy(item->text, line, size);
    pthread_mutex_lock(&queue->lock);
    bool fits = queue->used_bytes + sizeof *item + size <=
                queue->size_bytes + (is_urgent ? queue->size_bytes / 8 : 0);
    if (fits) {
        item->next = NULL;
        item->lost_before = queue->lost_at_end;
        item->size = size;
        *queue->end = item;
        queue->end = &item->next;
        queue->used_bytes += sizeof *item + size;
        queue->queued++;
        queue->lost_at_end = 0;
    } else {
        queue->lost++;
        queue->lost_at_end++;
        free(item);
    }
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    return fits;
}

bool line_queue_await_room(struct line_queue *queue, uint64_t patience_ns)
{
    pthread_mutex_lock(&queue->lock);
    uint64_t deadline_ns = clock_now() + patience_ns;
    while (queue->used_bytes > queue->size_bytes / 2 &&
           wait_until(queue, &queue->has_moved, deadline_ns))
        continue;
    bool has_room = queue->used_bytes <= queue->size_bytes / 2;
    pthread_mutex_unlock(&queue->lock);
    return has_room;
}

void line_queue_flush(struct line_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    /* A write that is stalled already has had its time. */
    uint64_t deadline_ns =
        (queue->writing_since_ns ? queue->writing_since_ns : clock_now()) + FLUSH_NS;
    while (queue->first && !queue->is_behind)
        if (!wait_until(queue, &queue->has_moved, deadline_ns))
            queue->is_behind = queue->first != NULL;
    pthread_mutex_unlock(&queue->lock);
}

static uint64_t stalled_ns(const struct line_queue *queue)
{
    return queue->writing_since_ns ? clock_now() - queue->writing_since_ns : 0;
}

struct line_queue_state line_queue_state(struct line_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct line_queue_state state = {queue->queued, queue->lost, stalled_ns(queue),
                                     queue->lost > queue->told, queue->has_ended};
    pthread_mutex_unlock(&queue->lock);
    return state;
}

void line_queue_end(struct line_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_ending = true;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
}

bool line_queue_await_end(struct line_queue *queue, uint64_t patience_ns)
{
    line_queue_end(queue);
    pthread_mutex_lock(&queue->lock);
    for (uint64_t start_ns = clock_now(); !queue->has_ended &&
                                          clock_now() - start_ns < patience_ns &&
                                          stalled_ns(queue) < LINE_QUEUE_STALL_NS;)
        wait_until(queue, &queue->has_moved, clock_now() + LOOK_NS);
    bool has_ended = queue->has_ended;
    pthread_mutex_unlock(&queue->lock);
    if (has_ended)
        thread_join(&queue->thread);
    return has_ended;
}

bool line_queue_free(struct line_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_abandoned = true;
    bool has_ended = queue->has_ended;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    if (has_ended)
        thread_join(&queue->thread);
    else if (!thread_join_within(&queue->thread, 4 * LOOK_NS))
        return false;
    for (struct line *next; queue->first; queue->first = next) {
        next = queue->first->next;
        free(queue->first);
    }
    pthread_cond_destroy(&queue->has_work);
    pthread_cond_destroy(&queue->has_moved);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
    return true;
}
