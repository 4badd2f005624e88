/* The frames that every queue of the benchmark's port goes round. */
#pragma once

#include "base/error.h"

/* Too many to stay in a core's caches. */
#define FRAME_SET_FRAMES 65536
#define FRAME_SET_FEWEST_FRAMES 256
#define FRAME_SET_MOST_FRAMES 1048576
#define FRAME_SET_IMIX 0
#define FRAME_SET_SMALLEST_FRAME 60
#define FRAME_SET_LARGEST_FRAME 65000

struct frame_set {
    size_t count;
    bool made_up;
    uint32_t largest;
    uint64_t total_bytes;
    struct frame {
        uint8_t *data;
        uint32_t size;
        bool chosen; /* it was made to match */
        /* The part of its host name that is a domain of the list, or stands in for one. */
        bool has_labels;   /* as in DNS, rather than dots */
        uint8_t name_size; /* 0 if it has none */
        uint16_t name_at;
        uint8_t client_at; /* of the address that changes, if it is a connection's; or 0 */
    } * frames;
};

struct payload_view {
    uint8_t *data;
    size_t size;
};

struct payload_view frame_payload(const struct frame *frame);

static inline void put_word(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

/* UDP and TCP over IPv4 from a fixed seed; one frame in 100 is UDP to port 53. workload_fill gives
 * them their payloads. There are fewer than `count` if they are very large. */
void frame_set_make(struct frame_set *frame_set, size_t count, uint32_t frame_size);

/* The start of an Ethernet capture, up to `count` frames. A short one is repeated whole until there
 * are that many. */
int frame_set_load(struct frame_set *frame_set, size_t count, const char *path,
                   struct error *error);

/* Returns its new bytes, which are zeros. */
uint8_t *frame_set_replace(struct frame_set *frame_set, struct frame *frame, uint32_t size);

void frame_set_free(struct frame_set *frame_set);
