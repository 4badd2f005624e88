#include "base/sorted_queue.h"

#include <stdlib.h>
#include <string.h>

#define ROOM_LEAST 16

/* For a full ring. The entries that had wrapped around move to after the others. */
static void grow(struct sorted_queue *queue)
{
    queue->room = MAX(2 * queue->room, ROOM_LEAST);
    queue->ring = must(reallocarray(queue->ring, queue->room, sizeof *queue->ring));
    memcpy(queue->ring + queue->count, queue->ring, queue->first * sizeof *queue->ring);
}

void sorted_queue_push(struct sorted_queue *queue, struct heap_entry entry)
{
    if (queue->count && entry.key < sorted_queue_ahead(queue, queue->count - 1)->key) {
        heap_push(&queue->late, entry);
        return;
    }
    if (queue->count == queue->room)
        grow(queue);
    queue->ring[(queue->first + queue->count++) & (queue->room - 1)] = entry;
}

struct heap_entry sorted_queue_pop(struct sorted_queue *queue)
{
    const struct heap_entry *first = sorted_queue_first(queue);
    struct heap_entry entry = *first;
    if (first == queue->late.entries) {
        heap_pop(&queue->late);
    } else {
        queue->first = (queue->first + 1) & (queue->room - 1);
        queue->count--;
    }
    return entry;
}

void sorted_queue_clear(struct sorted_queue *queue)
{
    while (sorted_queue_first(queue))
        free(sorted_queue_pop(queue).item);
    free(queue->ring);
    free(queue->late.entries);
    *queue = (struct sorted_queue){0};
}
