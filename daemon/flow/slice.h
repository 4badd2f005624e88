/* The second step of a burst's flows. Each slice of time, on any thread, merges the packets that
 * the fast path has left, and sorts them into buckets. */
#pragma once

#include "block/merge.h"
#include "flow/clock.h"
#include "flow/pick.h"

#define SLICES_MOST (THREAD_POOL_MOST + 1)
#define SHARDS_MOST 32
#define FRAGMENT_BUCKET SHARDS_MOST /* the others are the shards' */
#define BUCKETS (SHARDS_MOST + 1)
#define CHUNK_ITEMS 64
#define SLICE_SPARE_CHUNKS (BUCKETS + 1)
#define CHUNKS (BURST_PACKETS / CHUNK_ITEMS + SLICES_MOST * SLICE_SPARE_CHUNKS)

struct slice {
    struct bucket {
        uint32_t count;
        uint16_t first_chunk;
        uint16_t last_chunk;
    } buckets[BUCKETS];
    uint32_t next_chunk;
    uint32_t position;
    uint64_t clock_ns;
    uint32_t held_count;
    uint32_t held_bytes;
    uint32_t held_before; /* by earlier slices; the caller sets it */
} CACHE_ALIGNED;

struct slicing {
    const struct flow_clock *clock;
    bool has_history;
    struct merge merge;
    unsigned shard_count; /* a power of two */
    struct slice slices[SLICES_MOST];
    uint16_t next_chunks[CHUNKS];
    struct item items[CHUNKS * CHUNK_ITEMS] CACHE_ALIGNED;
    uint32_t item_numbers[BURST_PACKETS]; /* of held views' packets, by their places; or NO_ITEM */
};

/* Packets that have no flow are spread evenly. */
static inline unsigned shard_of(uint32_t flow_hash, uint32_t position, unsigned shard_count)
{
    return (flow_hash ? flow_hash >> FLOW_HASH_FLAG_BITS : position) & (shard_count - 1);
}

/* The context is a struct slicing. */
thread_pool_task slice_fill;

uint32_t slicing_count(const struct slicing *slicing, unsigned bucket);

/* Copies a bucket's items from all slices, in order, and returns how many. */
uint32_t slicing_collect(const struct slicing *slicing, unsigned bucket, struct item *to);
