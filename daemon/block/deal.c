#include "block/deal.h"

#include <string.h>

#include "base/prefetch.h"

static unsigned shard_for(const struct deal *deal, uint32_t hash)
{
    return (hash >> (32 - DEAL_SHARD_BITS)) & (deal->shard_count - 1);
}

void deal_give(struct deal *deal, unsigned view, const struct deal_item items[], uint32_t count)
{
    struct deal_item *given = deal->given + deal->burst->taken[view]->place;
    uint16_t places[DEAL_SHARDS_MOST + 1] = {0};
    prefetch_bytes_to_write(given, count * sizeof *given);
    for (uint32_t i = 0; i < count; i++)
        places[shard_for(deal, items[i].hash) + 1]++;
    for (unsigned shard = 0; shard < deal->shard_count; shard++)
        places[shard + 1] += places[shard];
    memcpy(deal->views[view].starts, places, sizeof places);
    for (uint32_t i = 0; i < count; i++)
        given[places[shard_for(deal, items[i].hash)]++] = items[i];
}

uint32_t deal_count(struct deal *deal)
{
    memset(deal->starts, 0, sizeof deal->starts);
    for (unsigned view = 0; view < deal->burst->view_count; view++)
        for (unsigned shard = 1; shard <= deal->shard_count; shard++)
            deal->starts[shard] += deal->views[view].starts[shard];
    return deal->starts[deal->shard_count];
}

/* Where the items that are in time order end. */
static uint32_t end_of_run(const struct deal_item *items, uint32_t at, uint32_t count)
{
    while (++at < count && items[at - 1].time_ns <= items[at].time_ns)
        continue;
    return MIN(at, count);
}

/* Each queue's items are in order already, so merging them is several times quicker than qsort. */
static void sort_items(struct deal_item *items, struct deal_item *spare, uint32_t count)
{
    for (uint32_t start = 0, middle; (middle = end_of_run(items, start, count)) < count || start;) {
        uint32_t end = end_of_run(items, middle, count);
        const struct deal_item *one = memcpy(spare, items + start, (middle - start) * sizeof *one);
        const struct deal_item *one_end = one + (middle - start);
        const struct deal_item *other = items + middle;
        for (struct deal_item *to = items + start; one < one_end; to++) {
            bool is_other = other < items + end && other->time_ns < one->time_ns;
            *to = *(is_other ? other : one);
            other += is_other;
            one += !is_other;
        }
        start = end < count ? end : 0;
    }
}

const struct deal_item *deal_take(struct deal *deal, unsigned shard, const struct deal_item **end)
{
    const struct burst *burst = deal->burst;
    struct deal_item *items = deal->dealt + deal->starts[shard];
    struct deal_item *to = items;
    /* Other cores have written them. */
    for (unsigned view = 0; view < burst->view_count; view++) {
        const uint16_t *starts = deal->views[view].starts + shard;
        prefetch_bytes_far(deal->given + burst->taken[view]->place + starts[0],
                           (size_t)(starts[1] - starts[0]) * sizeof *items);
    }
    for (unsigned view = 0; view < burst->view_count; view++) {
        const struct deal_item *given = deal->given + burst->taken[view]->place;
        const uint16_t *starts = deal->views[view].starts + shard;
        for (unsigned at = starts[0]; at < starts[1]; at++)
            *to++ = given[at];
    }
    if (burst->run_count > 1)
        sort_items(items, deal->spare + deal->starts[shard], (uint32_t)(to - items));
    *end = to;
    return items;
}
