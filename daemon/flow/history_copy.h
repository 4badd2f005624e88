/* Copies a burst's packets into the history, once the shards have linked them to their flows.
 *
 * A shard meets its packets scattered over the whole burst. So it only notes their links, and the
 * copy goes block by block, which reads and writes memory in order. */
#pragma once

#include "flow/pick.h"

#define NO_ITEM UINT32_MAX

/* The fields of a `struct held` that depend on the packets before it. */
struct history_link {
    uint64_t place;
    uint64_t previous;
    uint64_t clock_ns;
    uint32_t gap;
    uint16_t role;
    uint16_t barred;
};

/* Any thread. The view has a verdict for each packet. `item_numbers` is by a packet's place in the
 * burst, and `links` by an item's number. */
void history_copy_view(struct history_ring *history, const struct block_view *view,
                       const uint32_t item_numbers[], const struct history_link links[]);
