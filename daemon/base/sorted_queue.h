/* A priority queue for keys that mostly come in order. Those cost the same however many wait, and
 * only the others go through a heap. Entries with equal keys come out in any order. */
#pragma once

#include "base/heap.h"

/* It starts as zeros. */
struct sorted_queue {
    struct heap_entry *ring; /* in order */
    size_t room;             /* 0 or a power of two */
    size_t first;
    size_t count;
    struct heap late;
};

void sorted_queue_push(struct sorted_queue *queue, struct heap_entry entry);

/* For one that is not empty. */
struct heap_entry sorted_queue_pop(struct sorted_queue *queue);

/* Frees the items too. */
void sorted_queue_clear(struct sorted_queue *queue);

/* For prefetching: an entry with at least so many before it, or NULL. */
static inline const struct heap_entry *sorted_queue_ahead(const struct sorted_queue *queue,
                                                          size_t count)
{
    return count < queue->count ? &queue->ring[(queue->first + count) & (queue->room - 1)] : NULL;
}

/* NULL if it is empty. */
static inline const struct heap_entry *sorted_queue_first(const struct sorted_queue *queue)
{
    const struct heap_entry *first = sorted_queue_ahead(queue, 0);
    return queue->late.count && (!first || queue->late.entries->key < first->key)
               ? queue->late.entries
               : first;
}
