#include "flow/triage.h"

#include "base/clock.h"
#include "flow/claims.h"
#include "flow/device/marker.h"

/* Memory is asked for in two steps, each this many packets ahead of the next. */
#define LOOK_AHEAD ((size_t)16)

/* Below these, a fate is the number of the rule whose cutoff stops the packet. */
enum {
    FATE_MATCHED = MAX_RULES, /* added to that number if the packet meets the rule */
    FATE_UNKNOWN = 2 * MAX_RULES,
    FATE_ORDERED,
};

static const struct flow_index *index_of(const struct triage *triage, uint32_t tag)
{
    return &triage->indexes_by_hash[(tag >> TAG_FLAG_BITS) % SHARDS_MOST];
}

static uint32_t stirred_bit(uint32_t tag)
{
    return (tag >> TAG_FLAG_BITS) % STIRRED_BITS;
}

static bool is_stirred(const struct triage *triage, uint32_t tag)
{
    uint32_t bit = stirred_bit(tag);
    return atomic_load_explicit(&triage->stirred[bit / 64], memory_order_relaxed) >> bit % 64 & 1;
}

static void stir(struct triage *triage, uint32_t tag)
{
    uint32_t bit = stirred_bit(tag);
    if (tag && !is_stirred(triage, tag))
        triage->stirred[bit / 64] |= UINT64_C(1) << bit % 64;
}

/* The flow has the packet's hash. `plain` is for the latest claim seen. */
static inline unsigned fate_in_flow(const struct span *span, const struct flow_mark *mark,
                                    const struct flow *flow, uint64_t rules, uint64_t alive_ns,
                                    uint64_t latest_ns, struct plain_cut *plain)
{
    if (flow->claim.id != plain->claim.id || flow->claim.follows != plain->claim.follows)
        *plain = claims_plain_cut(span, flow->claim);
    uint32_t flags = mark->flags;
    uint32_t settled = FLOW_REPEATED | FLOW_SENT_OTHER << !!(flags & MARK_REVERSED);
    bool is_plain =
        (rules ? rules == plain->met : plain->takes_unmet) &&
        flow->claim.bytes >= plain->claim.bytes && !(flags & (MARK_SYN | MARK_FIN | MARK_RST)) &&
        (flow->state & (settled | FLOW_HAS_ANY_PIECE | FLOW_FINISHED | FLOW_WENT_BACK)) ==
            settled &&
        flow->last_ns >= alive_ns && flow->last_ns <= latest_ns &&
        flow_key_equals(&flow->key, &mark->key);
    return is_plain ? plain->rule + (rules ? FATE_MATCHED : 0) : FATE_ORDERED;
}

static bool is_in_order(const struct part *part)
{
    const struct span *span = &part->span;
    bool is_ordered = !span->before || span_time(span, span->first) >=
                                           span_time(&part[-1].span, part[-1].span.end - 1);
#pragma GCC unroll 8
    for (size_t index = span->first + 1; index < span->end; index++)
        is_ordered &= span->times[index] >= span->times[index - 1];
    return is_ordered;
}

static void stir_by(struct triage *triage, const struct span *span, uint32_t index, uint32_t tag)
{
    struct flow_key key;
    stir(triage, tag);
    if ((tag & TAG_FRAGMENT) && fragments_peek(triage->fragments, span, index, &key))
        stir(triage, flow_tag_of(&key, flow_seed()));
}

static void survey(void *context, unsigned number)
{
    struct triage *triage = context;
    struct part *part = &triage->parts[number];
    const struct span span = part->span;
    const uint32_t *tags = span.tags + span.first;
    const struct flow_mark *marks = span.marks + span.first;
    struct flow **flows = triage->flows + part->place;
    uint8_t *fates = triage->fates + part->place;
    size_t count = span.end - span.first;
    uint64_t alive_ns =
        triage->latest_ns + 1 - MIN(triage->latest_ns + 1, span.plan->timeouts.counted_ns);
    /* No flow of a plain packet has had a later one. */
    uint64_t first_ns =
        burst_time(triage->burst, triage->burst->clock_ns, span_time(&span, span.first));
    uint32_t verdict = span_first_verdict(&span, span.first);
    struct plain_cut plain = {0};
    part->stirring = 0;
    for (size_t early = 0; early < count + 2 * LOOK_AHEAD; early++) {
        size_t late = early - LOOK_AHEAD;
        size_t now = late - LOOK_AHEAD;
        if (early < count) {
            const struct flow_index *index = index_of(triage, tags[early]);
            __builtin_prefetch(&index->slots[tags[early] >> TAG_FLAG_BITS >> index->shift]);
            __builtin_prefetch(&tags[early + 64]);
            __builtin_prefetch(&span.times[span.first + early]);
        }
        if (late < count && (flows[late] = flow_index_guess(index_of(triage, tags[late]),
                                                            tags[late] >> TAG_FLAG_BITS))) {
            __builtin_prefetch(flows[late], 1);
            __builtin_prefetch(&marks[late]);
        }
        if (now >= count)
            continue;
        uint32_t tag = READ_ONCE(tags[now]);
        uint64_t rules =
            span_rules_at(&span, &verdict, span.first + (uint32_t)now) & span.plan->all;
        unsigned fate = tag & (TAG_FRAGMENT | TAG_WATCHED) ? FATE_ORDERED
                        : tag && flows[now] ? fate_in_flow(&span, &marks[now], flows[now], rules,
                                                           alive_ns, first_ns, &plain)
                        : rules             ? FATE_ORDERED
                                            : FATE_UNKNOWN;
        fates[now] = (uint8_t)fate;
        if (fate == FATE_ORDERED) {
            stir_by(triage, &span, span.first + (uint32_t)now, tag);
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

/* The indexes are in place, and the arrays have as much room as the span has packets. */
static void make_excerpt(struct triage *triage, struct span *span, uint32_t place, uint32_t count)
{
    uint32_t verdict = count ? span_first_verdict(span, triage->indexes[place]) : 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = triage->indexes[place + i];
        while (verdict < span->verdict_count && READ_ONCE(span->verdicts[verdict].index) < index)
            verdict++;
        triage->tags[place + i] = READ_ONCE(span->tags[index]);
        triage->times[place + i] = span->times[index];
        triage->verdicts[place + i] = (struct verdict){span_rules_at(span, &verdict, index), i, 0};
    }
    span->indexes = triage->indexes + place;
    span->tags = triage->tags + place;
    span->times = triage->times + place;
    span->verdicts = triage->verdicts + place;
    span->first = 0;
    span->end = span->verdict_count = count;
    span->first_ns = count ? span_time(span, 0) : 0;
}

/* Backwards, so that a busy flow is written to once, and other threads can go on reading it. */
static void settle(void *context, unsigned number)
{
    struct triage *triage = context;
    struct part *part = &triage->parts[number];
    const struct span span = part->span;
    struct flow *const *flows = triage->flows + part->place;
    const uint8_t *fates = triage->fates + part->place;
    uint64_t clock_ns = triage->burst->clock_ns;
    uint16_t counts[FATE_UNKNOWN] = {0};
    uint32_t end = part->place + span.end - span.first;
    uint32_t place = end;
    for (uint32_t i = span.end - span.first; i--;) {
        uint32_t index = span.first + i;
        if (fates[i] == FATE_ORDERED || is_stirred(triage, span.tags[index])) {
            triage->indexes[--place] = (uint16_t)index;
        } else if (fates[i] != FATE_UNKNOWN) {
            __builtin_prefetch(flows[i - MIN(i, LOOK_AHEAD)], 1);
            touch(flows[i], burst_time(triage->burst, clock_ns, span_time(&span, index)));
            counts[fates[i]]++;
        }
    }
    count_cuts(span.plan, counts);
    make_excerpt(triage, &part->span, place, end - place);
}

/* Returns false if most packets are bound to go the long way. */
static bool divide(struct triage *triage, const struct burst *burst)
{
    uint32_t place = 0;
    triage->part_count = 0;
    triage->latest_ns = burst->clock_ns;
    for (const struct run *run = burst->runs; run < burst->runs + burst->run_count; run++) {
        struct part *part = NULL;
        for (const struct span *span = run->spans;
             span < run->spans + run->span_count && span->before < run->taken; span++) {
            if (span->is_held || !span->tags || span->plan->string_table_count)
                return false;
            part = &triage->parts[triage->part_count++];
            *part = (struct part){*span, .place = place};
            part->span.end = run_taken_end(run, span);
            place += part->span.end - span->first;
        }
        if (part)
            triage->latest_ns =
                burst_time(burst, triage->latest_ns, span_time(&part->span, part->span.end - 1));
    }
    return true;
}

/* Which flow a full table gives up depends on the order of all packets. */
static bool needs_order(const struct triage *triage)
{
    uint64_t stirring = 0;
    bool needs = false;
    for (const struct part *part = triage->parts; part < triage->parts + triage->part_count;
         part++) {
        stirring += part->stirring;
        needs |= part->is_disordered;
    }
    for (unsigned i = 0; triage->is_exact && i < triage->shard_count; i++) {
        const struct flow_table *table = &triage->shards[i].table;
        needs |= counter_get(&table->counts[FLOWS_TRACKED]) + stirring > table->capacity;
    }
    return needs;
}

static void gather_excerpts(struct triage *triage)
{
    for (unsigned i = 0; i < triage->burst->run_count; i++)
        triage->runs[i] = (struct run){.spans = triage->excerpts + (size_t)i * RUN_SPANS};
    for (struct part *part = triage->parts; part < triage->parts + triage->part_count; part++) {
        struct run *run = &triage->runs[part->span.number / RUN_SPANS];
        if (!part->span.end)
            continue;
        run->spans[run->span_count] = part->span;
        run->spans[run->span_count++].before = run->count;
        run->taken = run->count += part->span.end;
        run->last_ns = triage->latest_ns;
    }
}

const struct run *triage_run(struct triage *triage, const struct burst *burst,
                             struct thread_pool *thread_pool)
{
    triage->burst = burst;
    if (!divide(triage, burst))
        return NULL;
    for (unsigned i = 0; i < SHARDS_MOST; i++)
        triage->indexes_by_hash[i] =
            flow_table_index(&triage->shards[i & (triage->shard_count - 1)].table);
    memset(triage->stirred, 0, sizeof triage->stirred);
    thread_pool_run(thread_pool, survey, triage, triage->part_count);
    if (needs_order(triage))
        return NULL;
    thread_pool_run(thread_pool, settle, triage, triage->part_count);
    gather_excerpts(triage);
    return triage->runs;
}
