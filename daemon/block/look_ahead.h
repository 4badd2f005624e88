/* Keeps the bytes of the next packets on their way from memory, while a loop copies packets. */
#pragma once

#include "base/prefetch.h"
#include "block/packet.h"

#define LOOK_AHEAD_BYTES 4096

struct look_ahead {
    const struct packet *next;
    const struct packet *end;
    uint32_t most;    /* of each packet's bytes */
    int32_t shortage; /* of bytes that have been asked for */
};

static inline struct look_ahead look_ahead_at(const struct packet *packets, size_t count,
                                              uint32_t most)
{
    return (struct look_ahead){packets, packets + count, most, LOOK_AHEAD_BYTES};
}

/* Before each copy, with its size. */
PREFETCHING void look_ahead_pass(struct look_ahead *ahead, uint32_t size)
{
    for (ahead->shortage += (int32_t)size; ahead->shortage > 0 && ahead->next < ahead->end;
         ahead->next++) {
        uint32_t asked = MIN(ahead->next->size, ahead->most);
        prefetch_bytes_far(ahead->next->data, asked);
        ahead->shortage -= (int32_t)asked;
    }
}
