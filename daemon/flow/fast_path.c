#include "flow/fast_path.h"

#include "base/clock.h"
#include "flow/device/describe.h"
#include "flow/except.h"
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

static uint32_t active_bit(uint32_t flow_hash)
{
    return (flow_hash >> FLOW_HASH_FLAG_BITS) % ACTIVE_BITS;
}

static bool is_active(const struct fast_path *fast_path, uint32_t flow_hash)
{
    uint32_t bit = active_bit(flow_hash);
    return atomic_load_explicit(&fast_path->active[bit / 64], memory_order_relaxed) >> bit % 64 & 1;
}

static void activate(struct fast_path *fast_path, uint32_t flow_hash)
{
    uint32_t bit = active_bit(flow_hash);
    if (flow_hash && !is_active(fast_path, flow_hash))
        fast_path->active[bit / 64] |= UINT64_C(1) << bit % 64;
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
        (flow->state & (settled | FLOW_HAS_ACTIVE_EXTENSION | FLOW_FINISHED | FLOW_WENT_BACK)) ==
            settled &&
        flow->last_ns >= alive_ns && flow->last_ns <= latest_ns &&
        flow_key_equals(&flow->key, &metadata->key);
    return is_plain ? plain->rule + (rules ? FATE_MATCHED : 0) : FATE_ORDERED;
}

/* The rules that the packet meets. Packets come in order. */
static inline uint64_t rules_at(const struct block_view *view, uint32_t *verdict, uint32_t index)
{
    if (*verdict >= view->verdict_count || READ_ONCE(view->verdicts[*verdict].index) != index)
        return 0;
    __builtin_prefetch(&view->verdicts[*verdict + 32]);
    return READ_ONCE(view->verdicts[(*verdict)++].rules) & view->plan->verdict_bits;
}

static bool is_in_order(const struct block_view *view)
{
    bool is_ordered = view->number % RUN_VIEWS == 0 ||
                      view_time(view, view->first) >= view_time(view - 1, view[-1].end - 1);
#pragma GCC unroll 8
    for (size_t index = view->first + 1; index < view->end; index++)
        is_ordered &= view->times[index] >= view->times[index - 1];
    return is_ordered;
}

static void activate_by(struct fast_path *fast_path, const struct block_view *view, uint32_t index,
                        uint32_t flow_hash)
{
    struct flow_key key;
    activate(fast_path, flow_hash);
    if ((flow_hash & FLOW_HASH_FRAGMENT) && fragments_peek(fast_path->fragments, view, index, &key))
        activate(fast_path, flow_hash_of(&key, flow_seed()));
}

static void survey(void *context, unsigned number)
{
    struct fast_path *fast_path = context;
    const struct block_view view = *fast_path->burst->taken[number];
    const uint32_t *flow_hashes = view.flow_hashes + view.first;
    const struct flow_metadata *metadata = view.metadata + view.first;
    struct flow **flows = fast_path->flows + view.place;
    uint8_t *fates = fast_path->fates + view.place;
    size_t count = view.end - view.first;
    uint64_t alive_ns =
        fast_path->latest_ns + 1 - MIN(fast_path->latest_ns + 1, view.plan->timeouts.counted_ns);
    /* No flow of a plain packet has had a later one. */
    uint64_t first_ns = flow_clock_read(fast_path->clock, fast_path->clock->time_ns, view.first_ns);
    uint32_t verdict = 0;
    struct plain_cut plain = {0};
    uint32_t ordered = 0;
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
        uint64_t rules = except_stateless(&view, view.first + (uint32_t)now,
                                          rules_at(&view, &verdict, view.first + (uint32_t)now)) &
                         view.plan->stateful;
        unsigned fate = flow_hash & (FLOW_HASH_FRAGMENT | FLOW_HASH_WATCHED) ? FATE_ORDERED
                        : flow_hash && flows[now] ? fate_in_flow(&view, &metadata[now], flows[now],
                                                                 rules, alive_ns, first_ns, &plain)
                        : rules                   ? FATE_ORDERED
                                                  : FATE_UNKNOWN;
        fates[now] = (uint8_t)fate;
        if (fate == FATE_ORDERED) {
            activate_by(fast_path, &view, view.first + (uint32_t)now, flow_hash);
            ordered++;
        }
    }
    fast_path->surveys[number] =
        (struct view_survey){ordered, !is_in_order(fast_path->burst->taken[number])};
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

static void set_list(struct fast_path *fast_path, const struct block_view *view,
                     const struct verdict *verdicts, uint32_t count)
{
    struct block_view *listed = &fast_path->views[view->number];
    *listed = *view;
    listed->verdicts = verdicts;
    listed->verdict_count = count;
}

static void list_all(void *context, unsigned number)
{
    struct fast_path *fast_path = context;
    const struct block_view view = *fast_path->burst->taken[number];
    struct verdict *list = fast_path->verdicts + view.place;
    for (uint32_t index = view.first, verdict = 0; index < view.end; index++)
        list[index - view.first] = (struct verdict){rules_at(&view, &verdict, index), index, 0};
    set_list(fast_path, &view, list, view.end - view.first);
}

/* Backwards, so that a busy flow is written to once, and other threads can go on reading it. */
static void settle(void *context, unsigned number)
{
    struct fast_path *fast_path = context;
    const struct flow_clock *clock = fast_path->clock;
    const struct block_view view = *fast_path->burst->taken[number];
    struct flow *const *flows = fast_path->flows + view.place;
    const uint8_t *fates = fast_path->fates + view.place;
    uint16_t counts[FATE_UNKNOWN] = {0};
    struct verdict *end = fast_path->verdicts + view.place + view.end - view.first;
    struct verdict *list = end;
    for (uint32_t i = view.end - view.first; i--;) {
        uint32_t index = view.first + i;
        if (fates[i] == FATE_ORDERED || is_active(fast_path, view.flow_hashes[index])) {
            (--list)->index = index;
        } else if (fates[i] != FATE_UNKNOWN) {
            __builtin_prefetch(flows[i - MIN(i, LOOK_AHEAD)], 1);
            touch(flows[i], flow_clock_read(clock, clock->time_ns, view_time(&view, index)));
            counts[fates[i]]++;
        }
    }
    count_cuts(view.plan, counts);
    uint32_t verdict = 0;
    for (struct verdict *each = list; each < end; each++) {
        while (verdict < view.verdict_count &&
               READ_ONCE(view.verdicts[verdict].index) < each->index)
            verdict++;
        each->rules = rules_at(&view, &verdict, each->index);
    }
    set_list(fast_path, &view, list, (uint32_t)(end - list));
}

/* History and split strings need most packets in order anyway. */
static bool is_worthwhile(const struct burst *burst)
{
    bool is = true;
    for (unsigned i = 0; i < burst->view_count; i++) {
        const struct block_view *view = burst->taken[i];
        is &= !view->is_held && view->flow_hashes && !view->plan->string_table_count;
    }
    return is;
}

/* Returns whether its findings hold. Which flow a full table gives up depends on the order of all
 * packets. */
static bool survey_all(struct fast_path *fast_path, struct thread_pool *thread_pool)
{
    for (unsigned i = 0; i < SHARDS_MOST; i++)
        fast_path->indexes_by_hash[i] =
            flow_table_index(&fast_path->shards[i & (fast_path->shard_count - 1)].table);
    memset(fast_path->active, 0, sizeof fast_path->active);
    thread_pool_run(thread_pool, survey, fast_path, fast_path->burst->view_count);
    uint64_t ordered = 0;
    bool hold = true;
    for (unsigned i = 0; i < fast_path->burst->view_count; i++) {
        ordered += fast_path->surveys[i].ordered;
        hold &= !fast_path->surveys[i].is_disordered;
    }
    for (unsigned i = 0; fast_path->is_exact && i < fast_path->shard_count; i++) {
        const struct flow_table *table = &fast_path->shards[i].table;
        hold &= counter_get(&table->counts[FLOWS_TRACKED]) + ordered <= table->capacity;
    }
    return hold;
}

uint32_t fast_path_run(struct fast_path *fast_path, const struct burst *burst,
                       const struct flow_clock *clock, struct thread_pool *thread_pool)
{
    fast_path->burst = burst;
    fast_path->clock = clock;
    fast_path->latest_ns = clock->time_ns;
    for (unsigned i = 0; i < burst->run_count; i++) {
        const struct run *run = &burst->runs[i];
        fast_path->runs[i] = *run;
        fast_path->runs[i].views = fast_path->views + (size_t)i * RUN_VIEWS;
        if (run->view_count)
            fast_path->latest_ns = flow_clock_read(clock, fast_path->latest_ns, run->last_ns);
    }
    bool is_fast = is_worthwhile(burst) && survey_all(fast_path, thread_pool);
    thread_pool_run(thread_pool, is_fast ? settle : list_all, fast_path, burst->view_count);
    uint32_t left = 0;
    for (unsigned i = 0; i < burst->view_count; i++)
        left += fast_path->views[burst->taken[i]->number].verdict_count;
    return left;
}
