/* The frames that every queue of the benchmark's port goes round. */
#pragma once

#include "base/error.h"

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

/* UDP and TCP over IPv4 from a fixed seed; one frame in 100 is UDP to port 53. */
void frame_set_make(struct frame_set *frame_set, uint32_t frame_size);

/* The start of an Ethernet capture, repeated if it is short. */
int frame_set_load(struct frame_set *frame_set, const char *path, struct error *error);

void frame_set_free(struct frame_set *frame_set);
