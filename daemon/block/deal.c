#include "block/deal.h"

#include <string.h>

#include "base/prefetch.h"

/* A sort key is an item's time and then its slot. It has room for 39 hours on either side of the
 * burst's first packet. */
#define SLOT_BITS 16
#define KEY_TIME_MOST (UINT64_MAX >> SLOT_BITS)

static_assert(BURST_PACKETS <= 1 << SLOT_BITS, "a slot fits");

void deal_give(struct deal *deal, unsigned view, const struct deal_item items[], uint32_t count,
               uint16_t slots[])
{
    uint32_t first = deal->burst->taken[view]->place;
    unsigned mask = deal->shard_count - 1;
    uint16_t starts[DEAL_SHARDS_MOST + 1] = {0};
    prefetch_bytes_to_write(deal->items + first, count * sizeof *items);
    for (uint32_t i = 0; i < count; i++)
        starts[(items[i].hash >> (32 - DEAL_SHARD_BITS) & mask) + 1]++;
    for (unsigned shard = 0; shard <= mask; shard++)
        starts[shard + 1] += starts[shard];
    memcpy(deal->views[view].starts, starts, sizeof starts);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = first + starts[items[i].hash >> (32 - DEAL_SHARD_BITS) & mask]++;
        deal->items[slot] = items[i];
        if (slots)
            slots[i] = (uint16_t)slot;
    }
}

uint32_t deal_count(struct deal *deal)
{
    memset(deal->starts, 0, sizeof deal->starts);
    for (unsigned view = 0; view < deal->burst->view_count; view++)
        for (unsigned shard = 1; shard <= deal->shard_count; shard++)
            deal->starts[shard] += deal->views[view].starts[shard];
    return deal->starts[deal->shard_count];
}

static const uint64_t *end_of_run(const uint64_t *key, const uint64_t *end)
{
    while (++key < end && key[-1] < *key)
        continue;
    return MIN(key, end);
}

/* From both ends at once, since each step has to wait for the one before it. No two keys are equal.
 */
static void merge_runs(const uint64_t *one, const uint64_t *middle, const uint64_t *end,
                       uint64_t *to)
{
    const uint64_t *other = middle;
    uint64_t *to_end = to + (end - one);
    for (ptrdiff_t steps; (steps = MIN(middle - one, end - other));) {
        if (steps == 1) {
            bool is_other = *other < *one;
            *to++ = MIN(*one, *other);
            other += is_other;
            one += !is_other;
        }
        for (steps /= 2; steps; steps--) {
            bool is_other = *other < *one;
            bool is_last_other = middle[-1] < end[-1];
            *to++ = MIN(*one, *other);
            *--to_end = MAX(middle[-1], end[-1]);
            other += is_other;
            one += !is_other;
            end -= is_last_other;
            middle -= !is_last_other;
        }
    }
    memcpy(to, one < middle ? one : other, (size_t)(to_end - to) * sizeof *to);
}

/* Each queue's keys are in order already, so merging them is several times quicker than qsort.
 * Returns the array that has the result. */
static const uint64_t *sort_keys(uint64_t *keys, uint64_t *spare, uint32_t count)
{
    for (;;) {
        const uint64_t *end = keys + count;
        for (const uint64_t *start = keys, *next; start < end; start = next) {
            const uint64_t *middle = end_of_run(start, end);
            if (start == keys && middle == end)
                return keys;
            next = middle < end ? end_of_run(middle, end) : end;
            merge_runs(start, middle, next, spare + (start - keys));
            if (start == keys && next == end)
                return spare;
        }
        uint64_t *merged = spare;
        spare = keys;
        keys = merged;
    }
}

const uint16_t *deal_take(struct deal *deal, unsigned shard, const uint16_t **end)
{
    const struct burst *burst = deal->burst;
    uint64_t *keys = deal->sort_keys[0] + deal->starts[shard];
    uint32_t count = 0;
    /* Other cores have written them. */
    for (unsigned view = 0; view < burst->view_count; view++) {
        const uint16_t *starts = deal->views[view].starts + shard;
        prefetch_bytes_far(deal->items + burst->taken[view]->place + starts[0],
                           (size_t)(starts[1] - starts[0]) * sizeof *deal->items);
    }
    uint64_t base_ns = burst->view_count ? burst->taken[0]->first_ns - KEY_TIME_MOST / 2 : 0;
    for (unsigned view = 0; view < burst->view_count; view++) {
        const uint16_t *starts = deal->views[view].starts + shard;
        uint32_t first = burst->taken[view]->place;
        for (uint32_t slot = first + starts[0], last = first + starts[1]; slot < last; slot++)
            keys[count++] = (deal->items[slot].time_ns - base_ns) << SLOT_BITS | slot;
    }
    /* A file is one run, and its times may be anything. */
    const uint64_t *sorted = burst->run_count > 1 && count
                                 ? sort_keys(keys, deal->sort_keys[1] + deal->starts[shard], count)
                                 : keys;
    uint16_t *order = deal->orders + deal->starts[shard];
    for (uint32_t i = 0; i < count; i++)
        order[i] = (uint16_t)sorted[i];
    *end = order + count;
    return order;
}
