/* Deals some of a burst's packets to shards, and puts each shard's in time order. Only the counting
 * between those two steps needs a thread to itself. */
#pragma once

#include "block/burst.h"

#define DEAL_SHARD_BITS 5
#define DEAL_SHARDS_MOST (1 << DEAL_SHARD_BITS)

struct deal_item {
    uint64_t time_ns;
    uint32_t hash; /* its highest bits choose the shard */
    uint16_t view;
    uint16_t index;
};

struct deal {
    const struct burst *burst;
    unsigned shard_count; /* a power of two */
    struct {
        uint16_t starts[DEAL_SHARDS_MOST + 1]; /* of each shard's items, from the view's place */
    } CACHE_ALIGNED views[BURST_VIEWS];
    uint32_t starts[DEAL_SHARDS_MOST + 1];
    struct deal_item items[BURST_PACKETS]; /* by view, and then by shard */
    uint16_t orders[BURST_PACKETS];        /* by shard */
    uint64_t sort_keys[2][BURST_PACKETS];
};

/* Any thread, once for each of the burst's taken views. The items are in the view's order. Unless
 * `slots` is NULL, it gets where each now is in the deal's `items`. */
void deal_give(struct deal *deal, unsigned view, const struct deal_item items[], uint32_t count,
               uint16_t slots[]);

/* After all have been given. Returns how many there are. */
uint32_t deal_count(struct deal *deal);

/* Then any thread, once for each shard. Returns the slots of its items, which stop at `end`. */
const uint16_t *deal_take(struct deal *deal, unsigned shard, const uint16_t **end);
