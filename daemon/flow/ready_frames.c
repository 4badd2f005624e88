#include "flow/ready_frames.h"

#include <stdlib.h>
#include <string.h>

#define ROOM_LEAST 64

void ready_frames_add(struct ready_frames *ready, struct packet frame,
                      struct packet_metadata metadata, void *owned)
{
    size_t at = ready->count++;
    if (at == ready->room) {
        size_t room = ready->room = 2 * at + ROOM_LEAST;
        ready->packets = must(reallocarray(ready->packets, room, sizeof frame));
        ready->metadata = must(reallocarray(ready->metadata, room, sizeof metadata));
        ready->owned = must(reallocarray(ready->owned, room, sizeof owned));
    }
    ready->packets[at] = frame;
    ready->metadata[at] = metadata;
    ready->owned[at] = owned;
}

void ready_frames_move_on(struct ready_frames *ready, size_t count)
{
    size_t before = ready->count;
    for (size_t i = 0; i < count; i++)
        free(ready->owned[i]);
    ready->count = 0;
    for (size_t i = count; i < before; i++) {
        struct packet frame = ready->packets[i];
        void *owned = ready->owned[i];
        if (!owned)
            frame.data = owned = memcpy(must(malloc(frame.size + 1)), frame.data, frame.size);
        ready_frames_add(ready, frame, ready->metadata[i], owned);
    }
}

void ready_frames_clear(struct ready_frames *ready)
{
    ready_frames_move_on(ready, ready->count);
    free(ready->packets);
    free(ready->metadata);
    free(ready->owned);
    *ready = (struct ready_frames){0};
}
