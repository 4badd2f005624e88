/* Spreads one queue's packets over many flows. A frame belongs to another flow on each lap, so a
 * flow comes back only after all the others, which is the hardest order for caches. */
#pragma once

#include "oracle.h"

struct flow_generator {
    const struct frame_set *frame_set;
    uint32_t queue;
    uint32_t turns;       /* flows for each frame; 0 leaves the frames as they are */
    bool numbers_packets; /* in their IP identification, so that none is a copy */
    int64_t *dropped;     /* for each flow, how many more than for the one before it */
};

/* It has at least `flows`. */
void flow_generator_init(struct flow_generator *flow_generator, const struct frame_set *frame_set,
                         unsigned queue, uint64_t flows);
void flow_generator_clear(struct flow_generator *flow_generator);

static inline uint64_t flow_generator_size(const struct flow_generator *flow_generator)
{
    return flow_generator->turns * flow_generator->frame_set->count;
}

/* Gives frames, from the queue's packet of that number on, their source addresses and their TCP
 * sequence numbers. */
void flow_generator_address(const struct flow_generator *flow_generator, uint64_t number,
                            uint8_t *frames[], size_t count);

void flow_generator_note_drops(struct flow_generator *flow_generator, uint64_t number,
                               uint64_t count);

/* How many of the packets that were not dropped a rule with a cutoff keeps. */
uint64_t flow_generator_kept(const struct flow_generator *flow_generator,
                             const struct oracle *oracle, uint64_t delivered,
                             uint64_t cutoff_bytes);
