#include "flow/tracker.h"

#include <stdlib.h>

#include "base/no_fork.h"
#include "flow/device/describe.h"
#include "flow/fast_path.h"
#include "flow/fragments.h"
#include "flow/history.h"
#include "flow/shard.h"
#include "flow/slice.h"

#define SHARD_FLOWS_LEAST 4096
#define EXTENSION_BYTES_PER_FLOW 128
#define EXTENSION_BYTES_LEAST (16 * MIB)
#define THREAD_POOL_PACKETS_LEAST 2048
#define THREAD_POOL_ITEMS_LEAST 128
#define SWEEP_FLOWS 256
#define LOOK_AHEAD 8
#define SINKS_BYTES (sizeof(uint32_t) * BURST_PACKETS * MAX_RULES)

struct tracker {
    uint64_t max_flows;
    struct thread_pool *thread_pool;
    struct shard shards[SHARDS_MOST];
    uint32_t stray_count;
    uint64_t picked[BURST_PACKETS / 64];
    struct fast_path fast_path;
    struct slicing slicing;
    struct item strays[BURST_PACKETS]; /* the fragments, whose shards are known last */
    struct flow_metadata borrowed[BURST_PACKETS];
    struct item items[BURST_PACKETS];
    struct pick picks[BURST_PACKETS];
    uint32_t *sinks; /* for the picks; only what is used takes memory */
    const struct pick *by_position[BURST_PACKETS];
    struct fragments fragments;
};

struct tracker *tracker_new(uint64_t max_flows, bool exact, struct thread_pool *thread_pool,
                            struct error *error)
{
    struct tracker *tracker = allocate(sizeof *tracker);
    unsigned count = exact ? 1 : SHARDS_MOST;
    while (count > 1 && max_flows / count < SHARD_FLOWS_LEAST)
        count /= 2;
    tracker->max_flows = max_flows;
    tracker->slicing.shard_count = tracker->fast_path.shard_count = count;
    tracker->fast_path.shards = tracker->shards;
    tracker->fast_path.fragments = &tracker->fragments;
    tracker->fast_path.is_exact = exact;
    tracker->thread_pool = thread_pool;
    tracker->sinks = must(no_fork_map(SINKS_BYTES));
    int result = 0;
    for (unsigned i = 0; i < count && !result; i++)
        result = flow_table_init(
            &tracker->shards[i].table, (uint32_t)((max_flows + i) / count),
            MAX(max_flows * EXTENSION_BYTES_PER_FLOW, EXTENSION_BYTES_LEAST) / count, exact, error);
    if (result)
        tracker_free(tracker);
    return result ? NULL : tracker;
}

static void drop_picks(struct shard *shard)
{
    for (struct pick *pick = shard->picks; shard->find_count; pick++) {
        shard->find_count -= pick->finds != NULL;
        finds_free(pick->finds);
    }
    shard->pick_count = 0;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    for (unsigned i = 0; i < tracker->slicing.shard_count; i++) {
        drop_picks(&tracker->shards[i]);
        flow_table_clear(&tracker->shards[i].table);
    }
    no_fork_unmap(tracker->sinks, SINKS_BYTES);
    free(tracker);
}

uint64_t tracker_max_flows(const struct tracker *tracker)
{
    return tracker->max_flows;
}

uint64_t tracker_count(const struct tracker *tracker, enum flow_count kind)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < tracker->slicing.shard_count; i++)
        total += counter_get(&tracker->shards[i].table.counts[kind]);
    return total;
}

static void resolve_fragments(struct tracker *tracker, const struct burst *burst)
{
    tracker->stray_count = slicing_collect(&tracker->slicing, FRAGMENT_BUCKET, tracker->strays);
    const struct item *end = tracker->strays + tracker->stray_count;
    for (struct item *item = tracker->strays; item < end; item++) {
        if (end - item > LOOK_AHEAD) {
            const struct item *ahead = item + LOOK_AHEAD;
            __builtin_prefetch(view_packet(&burst->views[ahead->view], ahead->index).data);
            __builtin_prefetch(&burst->views[ahead->view].metadata[ahead->index]);
        }
        struct flow_key *key = &tracker->borrowed[item->position].key;
        item->is_borrowed =
            fragments_take(&tracker->fragments, &burst->views[item->view], item, key);
        if (item->is_borrowed)
            item->flow_hash = flow_hash_of(key, flow_seed());
        tracker->shards[item_shard(item, tracker->slicing.shard_count)].item_count++;
    }
}

static void run_shard(void *context, unsigned number)
{
    struct tracker *tracker = context;
    struct shard *shard = &tracker->shards[number];
    if (!shard->item_count)
        return;
    struct item *from = shard->items + slicing_collect(&tracker->slicing, number, shard->items);
    struct item *to = shard->items + shard->item_count;
    for (const struct item *stray = tracker->strays + tracker->stray_count; to > from;) {
        if (item_shard(--stray, tracker->slicing.shard_count) != number)
            continue;
        while (from > shard->items && from[-1].position > stray->position)
            *--to = *--from;
        *--to = *stray;
    }
    shard_run(shard);
}

static void deal(struct tracker *tracker, const struct burst *burst)
{
    unsigned count = tracker->slicing.shard_count;
    for (unsigned i = 0; i < count; i++) {
        drop_picks(&tracker->shards[i]);
        tracker->shards[i].item_count = slicing_count(&tracker->slicing, i);
    }
    resolve_fragments(tracker, burst);
    for (unsigned i = 0, dealt = 0; i < count; dealt += tracker->shards[i++].item_count) {
        struct shard *shard = &tracker->shards[i];
        shard->burst = burst;
        shard->borrowed = tracker->borrowed;
        shard->items = tracker->items + dealt;
        shard->picks = tracker->picks + dealt;
        shard->sinks = tracker->sinks + (size_t)dealt * MAX_RULES;
    }
}

static void order_picks(struct tracker *tracker, struct burst *burst, uint32_t position_count)
{
    for (unsigned i = 0; i < tracker->slicing.shard_count; i++) {
        const struct shard *shard = &tracker->shards[i];
        for (const struct pick *pick = shard->picks; pick < shard->picks + shard->pick_count;
             pick++) {
            tracker->by_position[pick->position] = pick;
            tracker->picked[pick->position / 64] |= UINT64_C(1) << pick->position % 64;
        }
    }
    burst->pick_count = 0;
    for (uint32_t first = 0; first < position_count; first += 64)
        for (uint64_t *word = &tracker->picked[first / 64]; *word;)
            burst->picks[burst->pick_count++] = tracker->by_position[first + take_lowest_bit(word)];
}

void tracker_run(struct tracker *tracker, struct burst *burst)
{
    struct slicing *slicing = &tracker->slicing;
    uint64_t first_ns = burst_take(burst);
    struct thread_pool *thread_pool =
        burst->packet_count >= THREAD_POOL_PACKETS_LEAST ? tracker->thread_pool : NULL;
    const struct run *excerpts = fast_path_run(&tracker->fast_path, burst, thread_pool);
    slicing->burst = burst;
    slicing->runs = excerpts ? excerpts : burst->runs;
    uint32_t left = 0;
    for (unsigned i = 0; i < burst->run_count; i++)
        left += slicing->runs[i].taken;
    struct thread_pool *slicers = left >= THREAD_POOL_PACKETS_LEAST ? thread_pool : NULL;
    slicing->slice_count = slicers ? slicers->member_count : 1;
    thread_pool_run(slicers, slice_fill, slicing, slicing->slice_count);

    uint32_t held_bytes = 0;
    burst->held_count = 0;
    for (struct slice *slice = slicing->slices; slice < slicing->slices + slicing->slice_count;
         slice++) {
        slice->held_before = held_bytes;
        held_bytes += slice->held_bytes;
        burst->held_count += slice->held_count;
        if (!burst->own_time)
            burst->clock_ns =
                MAX(burst->clock_ns, excerpts ? tracker->fast_path.latest_ns : slice->clock_ns);
    }
    deal(tracker, burst);
    /* Helpers that are still awake from the fast path are worth having for few packets. */
    thread_pool_run(left >= THREAD_POOL_ITEMS_LEAST ? thread_pool : NULL, run_shard, tracker,
                    slicing->shard_count);
    order_picks(tracker, burst, left);
    if (held_bytes)
        history_extend(
            burst->history,
            (struct parcel){
                burst->history->head + held_bytes, first_ns, burst->clock_ns, burst->held_count,
                .sure_stamps = burst->own_time ? burst->stamp_count + FILE_CLOCK_STAMPS : 0});
}

void tracker_sweep(struct tracker *tracker, uint64_t clock_ns, const struct flow_timeouts *timeouts)
{
    for (unsigned i = 0; i < tracker->slicing.shard_count; i++)
        flow_table_sweep(&tracker->shards[i].table, clock_ns, timeouts, SWEEP_FLOWS);
}
