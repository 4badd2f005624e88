/* cmocka, and numbered packets whose every byte can be checked from the number. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The project's own fail() is meant from here on. */
#undef fail

#include "block/sink.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline uint32_t random_below(unsigned short seed[3], uint32_t bound)
{
    return (uint32_t)nrand48(seed) % bound;
}

static inline uint8_t numbered_byte(uint32_t number, uint32_t at)
{
    return (uint8_t)(1 + (number * 31 + at * 7) % 255);
}

/* The number travels as the wire length. */
static inline struct packet numbered(uint8_t *buffer, uint32_t number, uint32_t size,
                                     uint64_t time_ns)
{
    for (uint32_t at = 0; at < size; at++)
        buffer[at] = numbered_byte(number, at);
    return (struct packet){buffer, size, number, time_ns};
}

static inline bool is_intact(const struct packet *packet)
{
    for (uint32_t at = 0; at < packet->size; at++)
        if (packet->data[at] != numbered_byte(packet->wire_length, at))
            return false;
    return true;
}

static inline bool offer_one(struct sink *sink, const struct packet *packet)
{
    return sink_offer(sink,
                      &(struct sink_packets){packet, &(struct packet_metadata){0}, .count = 1});
}
