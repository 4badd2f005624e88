/* Deals a capture's packets out to its stripes, which take turns of about a megabyte or a second. A
 * stripe that has failed or is behind misses its turns, so a slow disk gets less and a dead one
 * nothing. */
#pragma once

#include "capture/write/stripe.h"

struct striping {
    struct stripe *stripes;
    unsigned count;
    uint64_t stamp_ns; /* the unit of the times in the files */

    /* Whoever may commit has these. */
    unsigned current CACHE_ALIGNED;
    uint64_t turn_end; /* in that stripe's spool */
    uint64_t turn_start_ns;
    uint64_t last_stamp;
    counter turn_count;
    struct stripe_turn *turns; /* the latest */
};

/* The stripes start as zeros. */
void striping_init(struct striping *striping, unsigned count, uint64_t stamp_ns);
void striping_clear(struct striping *striping);

/* A sink's `commit`, which also sets the batch's stripe. `taken` counts the packets so far. */
void striping_commit(struct striping *striping, struct sink_batch *batch, uint64_t taken);

/* Any thread. The stripe that has one of the packets, counting from 1, and its number there. NULL
 * if that is too long ago. */
struct stripe *striping_find(const struct striping *striping, uint64_t *packet);
