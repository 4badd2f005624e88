/* Makes one queue's lap into many flows. Each frame takes turns at being so many of them, so a flow
 * comes back only after all the others, which is the hardest order for caches. */
#pragma once

#include "oracle.h"

struct crowd {
    const struct lap *lap;
    uint32_t queue;
    uint32_t turns;   /* 0 leaves the frames as they are */
    int64_t *dropped; /* for each flow, how many more than for the one before it */
};

/* It has at least `flows`. */
void crowd_init(struct crowd *crowd, const struct lap *lap, unsigned queue, uint64_t flows);
void crowd_clear(struct crowd *crowd);

static inline uint64_t crowd_size(const struct crowd *crowd)
{
    return crowd->turns * crowd->lap->count;
}

/* Gives frames, from the queue's packet of that number on, their source addresses and their TCP
 * sequence numbers. */
void crowd_dress(const struct crowd *crowd, uint64_t number, uint8_t *frames[], size_t count);

void crowd_note_drops(struct crowd *crowd, uint64_t number, uint64_t count);

/* How many of the packets that were not dropped a rule with a cutoff keeps. */
uint64_t crowd_kept(const struct crowd *crowd, const struct oracle *oracle, uint64_t delivered,
                    uint64_t cutoff_bytes);
