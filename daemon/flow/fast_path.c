#include "flow/fast_path.h"

#include "base/clock.h"
#include "flow/device/describe.h"
#include "flow/rule_state.h"

/* Memory is asked for in two steps, each this many packets ahead of the next. */
#define LOOK_AHEAD ((size_t)16)

/* Below these, a fate is the number of the rule whose cutoff stops the packet. */
enum {
    FATE_MATCHED = MAX_RULES, /* added to that number if the packet meets the rule */
    FATE_UNKNOWN = 2 * MAX_RULES,
    FATE_ORDERED,
};

static const struct flow_index *index_of(const struct fast_path *fast_path, uint32_t flow_hash)
{
    return &fast_path->indexes_by_hash[(flow_hash >> FLOW_HASH_FLAG_BITS) % SHARDS_MOST];
}

static uint32_t stirred_bit(uint32_t flow_hash)
{
    return (flow_hash >> FLOW_HASH_FLAG_BITS) % STIRRED_BITS;
}

static bool is_stirred(const struct fast_path *fast_path, uint32_t flow_hash)
{
    uint32_t bit = stirred_bit(flow_hash);
    return atomic_load_explicit(&fast_path->stirred[bit / 64], memory_order_relaxed) >> bit % 64 &
           1;
}

static void stir(struct fast_path *fast_path, uint32_t flow_hash)
{
    uint32_t bit = stirred_bit(flow_hash);
    if (flow_hash && !is_stirred(fast_path, flow_hash))
        fast_path->stirred[bit / 64] |= UINT64_C(1) << bit % 64;
}

/* The flow has the packet's hash. `plain` is for the latest rule state seen. */
static inline unsigned fate_in_flow(const struct block_view *view,
                                    const struct flow_metadata *metadata, const struct flow *flow,
                                    uint64_t rules, uint64_t alive_ns, uint64_t latest_ns,
                                    struct plain_cut *plain)
{
    if (flow->rule_state.id != plain->rule_state.id ||
        flow->rule_state.follows != plain->rule_state.follows)
        *plain = rule_states_plain_cut(view, flow->rule_state);
    uint32_t flags = metadata->flags;
    uint32_t settled = FLOW_REPEATED | FLOW_SENT_OTHER << !!(flags & METADATA_REVERSED);
    bool is_plain =
        (rules ? rules == plain->met : plain->takes_unmet) &&
        flow->rule_state.bytes >= plain->rule_state.bytes &&
        !(flags & (METADATA_SYN | METADATA_FIN | METADATA_RST)) &&
        (flow->state & (settled | FLOW_HAS_ANY_EXTENSION | FLOW_FINISHED | FLOW_WENT_BACK)) ==
            settled &&
        flow->last_ns >= alive_ns && flow->last_ns <= latest_ns &&
        flow_key_equals(&flow->key, &metadata->key);
    return is_plain ? plain->rule + (rules ? FATE_MATCHED : 0) : FATE_ORDERED;
}

static bool is_in_order(const struct part *part)
{
    const struct block_view *view = &part->view;
    bool is_ordered = !view->before || view_time(view, view->first) >=
                                           view_time(&part[-1].view, part[-1].view.end - 1);
#pragma GCC unroll 8
    for (size_t index = view->first + 1; index < view->end; index++)
        is_ordered &= view->times[index] >= view->times[index - 1];
    return is_ordered;
}

static void stir_by(struct fast_path *fast_path, const struct block_view *view, uint32_t index,
                    uint32_t flow_hash)
{
    struct flow_key key;
    stir(fast_path, flow_hash);
    if ((flow_hash & FLOW_HASH_FRAGMENT) && fragments_peek(fast_path->fragments, view, index, &key))
        stir(fast_path, flow_hash_of(&key, flow_seed()));
}

static void survey(void *context, unsigned number)
{
    struct fast_path *fast_path = context;
    struct part *part = &fast_path->parts[number];
    const struct block_view view = part->view;
    const uint32_t *flow_hashes = view.flow_hashes + view.first;
    const struct flow_metadata *metadata = view.metadata + view.first;
    struct flow **flows = fast_path->flows + part->place;
    uint8_t *fates = fast_path->fates + part->place;
    size_t count = view.end - view.first;
    uint64_t alive_ns =
        fast_path->latest_ns + 1 - MIN(fast_path->latest_ns + 1, view.plan->timeouts.counted_ns);
    /* No flow of a plain packet has had a later one. */
    uint64_t first_ns =
        burst_time(fast_path->burst, fast_path->burst->clock_ns, view_time(&view, view.first));
    uint32_t verdict = view_first_verdict(&view, view.first);
    struct plain_cut plain = {0};
    part->stirring = 0;
    for (size_t early = 0; early < count + 2 * LOOK_AHEAD; early++) {
        size_t late = early - LOOK_AHEAD;
        size_t now = late - LOOK_AHEAD;
        if (early < count) {
            const struct flow_index *index = index_of(fast_path, flow_hashes[early]);
            __builtin_prefetch(
                &index->slots[flow_hashes[early] >> FLOW_HASH_FLAG_BITS >> index->shift]);
            __builtin_prefetch(&flow_hashes[early + 64]);
            __builtin_prefetch(&view.times[view.first + early]);
        }
        if (late < count &&
            (flows[late] = flow_index_guess(index_of(fast_path, flow_hashes[late]),
                                            flow_hashes[late] >> FLOW_HASH_FLAG_BITS))) {
            __builtin_prefetch(flows[late], 1);
            __builtin_prefetch(&metadata[late]);
        }
        if (now >= count)
            continue;
        uint32_t flow_hash = READ_ONCE(flow_hashes[now]);
        uint64_t rules =
            view_rules_at(&view, &verdict, view.first + (uint32_t)now) & view.plan->all;
        unsigned fate = flow_hash & (FLOW_HASH_FRAGMENT | FLOW_HASH_WATCHED) ? FATE_ORDERED
                        : flow_hash && flows[now] ? fate_in_flow(&view, &metadata[now], flows[now],
                                                                 rules, alive_ns, first_ns, &plain)
                        : rules                   ? FATE_ORDERED
                                                  : FATE_UNKNOWN;
        fates[now] = (uint8_t)fate;
        if (fate == FATE_ORDERED) {
            stir_by(fast_path, &view, view.first + (uint32_t)now, flow_hash);
            part->stirring++;
        }
    }
    part->is_disordered = !is_in_order(part);
}

/* Other threads may be at the same flow. */
static inline void touch(struct flow *flow, uint64_t clock_ns)
{
    uint64_t last_ns = __atomic_load_n(&flow->last_ns, __ATOMIC_RELAXED);
    while (last_ns < clock_ns &&
           !__atomic_compare_exchange_n(&flow->last_ns, &last_ns, clock_ns, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        cpu_relax();
    if (!(__atomic_load_n(&flow->state, __ATOMIC_RELAXED) & FLOW_TOUCHED))
        __atomic_fetch_or(&flow->state, FLOW_TOUCHED, __ATOMIC_RELAXED);
}

static void count_cuts(const struct flow_plan *plan, const uint16_t counts[])
{
    for (uint64_t rules = plan->cutting; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        unsigned matched = counts[FATE_MATCHED + rule];
        if (matched)
            atomic_fetch_add(plan->rules[rule].matches, matched);
        if (matched + counts[rule])
            atomic_fetch_add(plan->rules[rule].cut_off, matched + counts[rule]);
    }
}

/* The indexes are in place, and the arrays have as much room as the view has packets. */
static void make_excerpt(struct fast_path *fast_path, struct block_view *view, uint32_t place,
                         uint32_t count)
{
    uint32_t verdict = count ? view_first_verdict(view, fast_path->indexes[place]) : 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = fast_path->indexes[place + i];
        while (verdict < view->verdict_count && READ_ONCE(view->verdicts[verdict].index) < index)
            verdict++;
        fast_path->flow_hashes[place + i] = READ_ONCE(view->flow_hashes[index]);
        fast_path->times[place + i] = view->times[index];
        fast_path->verdicts[place + i] =
            (struct verdict){view_rules_at(view, &verdict, index), i, 0};
    }
    view->indexes = fast_path->indexes + place;
    view->flow_hashes = fast_path->flow_hashes + place;
    view->times = fast_path->times + place;
    view->verdicts = fast_path->verdicts + place;
    view->first = 0;
    view->end = view->verdict_count = count;
    view->first_ns = count ? view_time(view, 0) : 0;
}

/* Backwards, so that a busy flow is written to once, and other threads can go on reading it. */
static void settle(void *context, unsigned number)
{
    struct fast_path *fast_path = context;
    struct part *part = &fast_path->parts[number];
    const struct block_view view = part->view;
    struct flow *const *flows = fast_path->flows + part->place;
    const uint8_t *fates = fast_path->fates + part->place;
    uint64_t clock_ns = fast_path->burst->clock_ns;
    uint16_t counts[FATE_UNKNOWN] = {0};
    uint32_t end = part->place + view.end - view.first;
    uint32_t place = end;
    for (uint32_t i = view.end - view.first; i--;) {
        uint32_t index = view.first + i;
        if (fates[i] == FATE_ORDERED || is_stirred(fast_path, view.flow_hashes[index])) {
            fast_path->indexes[--place] = (uint16_t)index;
        } else if (fates[i] != FATE_UNKNOWN) {
            __builtin_prefetch(flows[i - MIN(i, LOOK_AHEAD)], 1);
            touch(flows[i], burst_time(fast_path->burst, clock_ns, view_time(&view, index)));
            counts[fates[i]]++;
        }
    }
    count_cuts(view.plan, counts);
    make_excerpt(fast_path, &part->view, place, end - place);
}

/* Returns false if most packets are bound to go the long way. */
static bool divide(struct fast_path *fast_path, const struct burst *burst)
{
    uint32_t place = 0;
    fast_path->part_count = 0;
    fast_path->latest_ns = burst->clock_ns;
    for (const struct run *run = burst->runs; run < burst->runs + burst->run_count; run++) {
        struct part *part = NULL;
        for (const struct block_view *view = run->views;
             view < run->views + run->view_count && view->before < run->taken; view++) {
            if (view->is_held || !view->flow_hashes || view->plan->string_table_count)
                return false;
            part = &fast_path->parts[fast_path->part_count++];
            *part = (struct part){*view, .place = place};
            part->view.end = run_taken_end(run, view);
            place += part->view.end - view->first;
        }
        if (part)
            fast_path->latest_ns =
                burst_time(burst, fast_path->latest_ns, view_time(&part->view, part->view.end - 1));
    }
    return true;
}

/* Which flow a full table gives up depends on the order of all packets. */
static bool needs_order(const struct fast_path *fast_path)
{
    uint64_t stirring = 0;
    bool needs = false;
    for (const struct part *part = fast_path->parts;
         part < fast_path->parts + fast_path->part_count; part++) {
        stirring += part->stirring;
        needs |= part->is_disordered;
    }
    for (unsigned i = 0; fast_path->is_exact && i < fast_path->shard_count; i++) {
        const struct flow_table *table = &fast_path->shards[i].table;
        needs |= counter_get(&table->counts[FLOWS_TRACKED]) + stirring > table->capacity;
    }
    return needs;
}

static void gather_excerpts(struct fast_path *fast_path)
{
    for (unsigned i = 0; i < fast_path->burst->run_count; i++)
        fast_path->runs[i] = (struct run){.views = fast_path->excerpts + (size_t)i * RUN_VIEWS};
    for (struct part *part = fast_path->parts; part < fast_path->parts + fast_path->part_count;
         part++) {
        struct run *run = &fast_path->runs[part->view.number / RUN_VIEWS];
        if (!part->view.end)
            continue;
        run->views[run->view_count] = part->view;
        run->views[run->view_count++].before = run->count;
        run->taken = run->count += part->view.end;
        run->last_ns = fast_path->latest_ns;
    }
}

const struct run *fast_path_run(struct fast_path *fast_path, const struct burst *burst,
                                struct thread_pool *thread_pool)
{
    fast_path->burst = burst;
    if (!divide(fast_path, burst))
        return NULL;
    for (unsigned i = 0; i < SHARDS_MOST; i++)
        fast_path->indexes_by_hash[i] =
            flow_table_index(&fast_path->shards[i & (fast_path->shard_count - 1)].table);
    memset(fast_path->stirred, 0, sizeof fast_path->stirred);
    thread_pool_run(thread_pool, survey, fast_path, fast_path->part_count);
    if (needs_order(fast_path))
        return NULL;
    thread_pool_run(thread_pool, settle, fast_path, fast_path->part_count);
    gather_excerpts(fast_path);
    return fast_path->runs;
}
