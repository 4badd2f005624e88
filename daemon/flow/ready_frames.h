/* What a reassembler has let go of, in order, until a sink takes it. One thread at a time. */
#pragma once

#include "block/packet.h"

/* It starts as zeros. */
struct ready_frames {
    size_t count;
    size_t room;
    struct packet *packets;
    struct packet_metadata *metadata;
    void **owned; /* what holds each one's bytes, or NULL */
};

/* It will free `owned`. If that is NULL, the bytes must last until ready_frames_move_on. */
void ready_frames_add(struct ready_frames *ready, struct packet frame,
                      struct packet_metadata metadata, void *owned);

/* Lets go of the first so many. */
void ready_frames_move_on(struct ready_frames *ready, size_t count);

void ready_frames_clear(struct ready_frames *ready);
