/* The packets of one queue. Each follows from its number alone: it is a frame of the frame set,
 * with the queue's mark and with whatever changes from lap to lap. So a check can make any packet
 * again, and the port need remember none. */
#pragma once

#include "flow_generator.h"
#include "names.h"

/* The last byte of the source MAC address. */
#define QUEUE_MARK_AT 11

struct generator {
    const struct frame_set *frame_set;
    const struct oracle *oracle;
    unsigned queue;
    bool is_marked;
    const struct workload *readdressing; /* NULL unless each packet gets fresh addresses */
    const struct names *names;           /* likewise for host names */
    struct flow_generator flow_generator;
};

static inline const struct frame *generator_frame(const struct generator *generator,
                                                  uint64_t number)
{
    return &generator->frame_set->frames[number % generator->frame_set->count];
}

/* Writes what a packet has on every lap. */
void generator_copy(const struct generator *generator, uint64_t number, uint8_t *to);

static inline bool generator_varies(const struct generator *generator)
{
    return generator->readdressing || generator->names || generator->flow_generator.turns;
}

/* Makes such copies, or the same frames of any other lap, into the packets from `number` on. */
void generator_vary(const struct generator *generator, uint64_t number, uint8_t *frames[],
                    size_t count);

/* Whether this is the packet of that number, apart from its first `ignored_bytes`. Any thread. */
bool generator_made(const struct generator *generator, uint64_t number, const uint8_t *data,
                    size_t size, size_t ignored_bytes);
