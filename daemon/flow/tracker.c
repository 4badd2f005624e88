#include "flow/tracker.h"

#include "base/no_fork.h"
#include "flow/device/describe.h"
#include "flow/fast_path.h"
#include "flow/fragments.h"
#include "flow/history.h"
#include "flow/rule_state.h"
#include "flow/shard.h"
#include "flow/slice.h"
#include "lists/finds.h"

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
    struct history_ring *history; /* for this burst */
    struct shard shards[SHARDS_MOST];
    uint32_t stray_count;
    uint32_t orphan_count; /* in this burst, and not in the history */
    struct fast_path fast_path;
    struct slicing slicing;
    struct item strays[BURST_PACKETS];             /* the fragments, whose shards are known last */
    struct fragment fragment_notes[BURST_PACKETS]; /* by position */
    struct item items[BURST_PACKETS];
    struct history_link links[CHUNKS * CHUNK_ITEMS] CACHE_ALIGNED;
    struct pick picks[BURST_PACKETS];
    uint32_t *sinks;                        /* for the picks; only what is used takes memory */
    uint32_t pick_numbers[BURST_PACKETS];   /* by a packet's place: from 1, or 0 for none */
    struct verdict verdicts[BURST_PACKETS]; /* the revised ones */
    struct fragments fragments;
    struct scopes scopes;
};

struct tracker *tracker_new(uint64_t max_flows, bool exact, struct thread_pool *thread_pool,
                            struct error *error)
{
    struct tracker *tracker = no_fork_allocate(sizeof *tracker);
    unsigned count = exact ? 1 : SHARDS_MOST;
    while (count > 1 && max_flows / count < SHARD_FLOWS_LEAST)
        count /= 2;
    tracker->max_flows = max_flows;
    tracker->slicing.shard_count = tracker->fast_path.shard_count = count;
    tracker->fast_path.shards = tracker->shards;
    tracker->fast_path.fragments = &tracker->fragments;
    tracker->fast_path.is_exact = exact;
    tracker->thread_pool = thread_pool;
    orphans_init(&tracker->fragments.orphans);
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
    orphans_settle(&tracker->fragments.orphans, UINT64_MAX, NULL);
    no_fork_unmap(tracker->sinks, SINKS_BYTES);
    no_fork_unmap(tracker, sizeof *tracker);
}

uint64_t tracker_max_flows(const struct tracker *tracker)
{
    return tracker->max_flows;
}

uint64_t tracker_count(const struct tracker *tracker, enum flow_count kind)
{
    uint64_t total =
        kind == FLOWS_ABANDONED_FRAGMENTS ? counter_get(&tracker->fragments.orphans.abandoned) : 0;
    for (unsigned i = 0; i < tracker->slicing.shard_count; i++)
        total += counter_get(&tracker->shards[i].table.counts[kind]);
    return total;
}

static unsigned item_shard(const struct tracker *tracker, const struct item *item)
{
    return shard_of(item->flow_hash, item->position, tracker->slicing.shard_count);
}

static void resolve_fragments(struct tracker *tracker, const struct burst *burst)
{
    tracker->stray_count = slicing_collect(&tracker->slicing, FRAGMENT_BUCKET, tracker->strays);
    tracker->orphan_count = 0;
    const struct item *end = tracker->strays + tracker->stray_count;
    for (struct item *item = tracker->strays; item < end; item++) {
        if (end - item > LOOK_AHEAD) {
            const struct item *ahead = item + LOOK_AHEAD;
            __builtin_prefetch(view_packet(&burst->views[ahead->view], ahead->index).data);
            __builtin_prefetch(&burst->views[ahead->view].metadata[ahead->index]);
        }
        struct fragment *fragment = &tracker->fragment_notes[item->position];
        item->is_borrowed = fragments_take(&tracker->fragments, &burst->views[item->view], item,
                                           tracker->history, tracker->links, fragment);
        if (item->is_borrowed)
            item->flow_hash =
                flow_hash_of(&fragment->borrowed.key, flow_seed()) | FLOW_HASH_FRAGMENT;
        tracker->orphan_count += fragment->orphan && !fragment->orphan->held;
        tracker->shards[item_shard(tracker, item)].item_count++;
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
        if (item_shard(tracker, --stray) != number)
            continue;
        while (from > shard->items && from[-1].position > stray->position)
            *--to = *--from;
        *--to = *stray;
    }
    shard_run(shard);
    for (const struct pick *pick = shard->picks; pick < shard->picks + shard->pick_count; pick++) {
        const struct block_view *view = &shard->burst->views[pick->view];
        tracker->pick_numbers[view->place + pick->index - view->first] =
            (uint32_t)(pick - tracker->picks) + 1;
    }
}

static void deal(struct tracker *tracker, const struct burst *burst, bool skips_gaps)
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
        shard->scopes = &tracker->scopes;
        shard->table.skips_gaps = skips_gaps;
        shard->history = tracker->history;
        shard->links = tracker->links;
        shard->fragments = tracker->fragment_notes;
        shard->items = tracker->items + dealt;
        shard->picks = tracker->picks + dealt;
        shard->sinks = tracker->sinks + (size_t)dealt * MAX_RULES;
    }
}

/* Copies the verdicts before `end`, of packets that the fast path has finished with, as far as
 * rules without flows want them. */
static struct verdict *keep_stateless(const struct block_view *view, uint32_t *next, uint32_t end,
                                      struct verdict *to, const struct verdict *to_end)
{
    const uint64_t stateful = view->plan->stateful;
    const uint64_t stateless = view->plan->all & ~stateful;
    const struct verdict *verdicts = view->verdicts;
    const uint32_t count = stateless ? view->verdict_count : 0;
    const uint32_t last = view->end - 1;
    uint32_t at = *next;
    for (; at < count; at++) {
        uint32_t index = READ_ONCE(verdicts[at].index);
        uint64_t rules = READ_ONCE(verdicts[at].rules) & ~stateful;
        index = MIN(index, last);
        if (index >= end) {
            at += index == end;
            break;
        }
        if (rules & stateless && to < to_end)
            *to++ = (struct verdict){rules, index, 0};
    }
    *next = at;
    return to;
}

static void revise_verdicts(struct tracker *tracker, struct block_view *view,
                            const struct block_view *listed)
{
    struct verdict *start = tracker->verdicts + view->place;
    const struct verdict *end = start + view->end - view->first;
    struct verdict *to = start;
    uint32_t next = 0;
    for (uint32_t i = 0; i < listed->verdict_count; i++) {
        uint32_t index = listed->verdicts[i].index;
        uint32_t *pick = &tracker->pick_numbers[view->place + index - view->first];
        to = keep_stateless(view, &next, index, to, end - (listed->verdict_count - i));
        if (!*pick)
            continue;
        *to++ = (struct verdict){0, index, *pick};
        *pick = 0;
    }
    to = keep_stateless(view, &next, view->end, to, end);
    view->verdicts = start;
    view->verdict_count = (uint32_t)(to - start);
    view->picks = tracker->picks;
}

static void finish_view(void *context, unsigned number)
{
    struct tracker *tracker = context;
    struct block_view *view = tracker->fast_path.burst->taken[number];
    const struct block_view *listed = &tracker->fast_path.views[view->number];
    if (view->is_held)
        history_copy_view(tracker->history, listed, tracker->slicing.item_numbers, tracker->links);
    revise_verdicts(tracker, view, listed);
}

/* Gives the slices their places in the history, and returns what they add to it. */
static struct parcel total_slices(struct slicing *slicing)
{
    struct parcel total = {0};
    for (struct slice *slice = slicing->slices;
         slice < slicing->slices + slicing->merge.slice_count; slice++) {
        slice->held_before = (uint32_t)total.end;
        total.end += slice->held_bytes;
        total.open += slice->held_count;
        total.last_ns = MAX(total.last_ns, slice->clock_ns);
    }
    return total;
}

bool tracker_is_helped(const struct burst *burst)
{
    return burst->packet_count >= THREAD_POOL_PACKETS_LEAST;
}

uint32_t tracker_run(struct tracker *tracker, struct burst *burst, struct flow_clock *clock,
                     struct history_ring *history, bool is_overloaded)
{
    struct fast_path *fast_path = &tracker->fast_path;
    struct slicing *slicing = &tracker->slicing;
    struct thread_pool *thread_pool = tracker_is_helped(burst) ? tracker->thread_pool : NULL;
    uint64_t first_ns = flow_clock_begin(clock, burst);
    uint32_t left = fast_path_run(fast_path, burst, clock, thread_pool);

    /* Helpers that are still awake from the fast path are worth having for few packets. */
    struct thread_pool *slicers = left >= THREAD_POOL_ITEMS_LEAST ? thread_pool : NULL;
    unsigned threads = thread_pool_size(slicers);
    slicing->clock = clock;
    slicing->has_history = history;
    merge_split(&slicing->merge, fast_path->runs, burst->run_count, threads, threads, slicers);
    thread_pool_run(slicers, slice_fill, slicing, slicing->merge.slice_count);
    struct parcel held = total_slices(slicing);
    if (!clock->uses_packet_time)
        clock->time_ns = MAX(held.last_ns, fast_path->latest_ns);

    tracker->history = history;
    deal(tracker, burst, is_overloaded && !fast_path->is_exact);
    thread_pool_run(slicers, run_shard, tracker, slicing->shard_count);
    thread_pool_run(thread_pool, finish_view, tracker, burst->view_count);
    if (history && held.open) {
        uint64_t sure_stamps = clock->uses_packet_time ? clock->stamp_count + FILE_CLOCK_STAMPS : 0;
        history_extend(history, (struct parcel){history->head + held.end, first_ns, clock->time_ns,
                                                held.open, .sure_stamps = sure_stamps});
    }
    return (uint32_t)held.open + tracker->orphan_count;
}

/* NULL if it is not known and `adds` is not set. */
static struct flow *look_up(struct tracker *tracker, const struct flow_key *key, bool adds,
                            uint64_t clock_ns, const struct flow_timeouts *timeouts,
                            struct flow_table **table)
{
    uint32_t flow_hash = flow_hash_of(key, flow_seed());
    uint32_t hash = flow_hash >> FLOW_HASH_FLAG_BITS;
    *table = &tracker->shards[shard_of(flow_hash, 0, tracker->slicing.shard_count)].table;
    struct flow *flow = flow_table_find(*table, hash, key);
    if (flow && !flow_has_ended(flow, timeouts, clock_ns))
        return flow;
    if (!adds)
        return NULL;
    if (!flow)
        return flow_table_add(*table, hash, key, clock_ns, timeouts);
    flow_restart(*table, flow);
    flow->last_ns = clock_ns;
    return flow;
}

void tracker_follow(struct tracker *tracker, const struct flow_key *key,
                    const struct flow_plan *plan, unsigned rule, uint64_t clock_ns,
                    flow_listener *listener, void *context)
{
    bool is_known = false;
    for (size_t i = plan->has_scopes ? 0 : SCOPES_MOST; i <= SCOPES_MOST; i++) {
        uint64_t scope = i < SCOPES_MOST ? tracker->scopes.known[i] : 0;
        if (!scope && i < SCOPES_MOST)
            continue;
        struct flow_key scoped = *key;
        struct flow_table *table;
        scope_apply(&scoped, scope);
        struct flow *flow =
            look_up(tracker, &scoped, !scope && !is_known, clock_ns, &plan->timeouts, &table);
        is_known |= flow != NULL;
        if (flow && rule_states_follow(table, flow, plan->rules[rule].id))
            listener(context, flow);
    }
}

uint64_t tracker_settle_orphans(struct tracker *tracker, uint64_t clock_ns,
                                const struct flow_plan *plan)
{
    return orphans_settle(&tracker->fragments.orphans, clock_ns, plan);
}

void tracker_sweep(struct tracker *tracker, uint64_t clock_ns, const struct flow_timeouts *timeouts)
{
    for (unsigned i = 0; i < tracker->slicing.shard_count; i++)
        flow_table_sweep(&tracker->shards[i].table, clock_ns, timeouts, SWEEP_FLOWS);
}
