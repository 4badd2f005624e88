#include "flow/shard.h"

#include "base/clock.h"
#include "flow/claims.h"
#include "flow/history.h"
#include "flow/seam.h"

/* Memory is asked for in two steps, each this many packets ahead of the next. */
#define LOOK_AHEAD 12
#define PREFETCH_MOST_BYTES 512

static const struct flow_mark *mark_of(const struct shard *shard, const struct span *span,
                                       const struct item *item)
{
    return item->is_borrowed ? &shard->borrowed[item->position] : &span->marks[item->index];
}

static bool is_watched(const struct span *span, const struct item *item)
{
    return (item->tag & TAG_WATCHED) && (span->plan->splitting & span->plan->listening[span->port]);
}

/* A SYN that is only sent again belongs to the connection that it began, even if the table missed
 * that beginning. In doubt, the answer is the one that keeps more packets. */
static bool begins_connection(const struct flow *flow, const struct flow_mark *mark)
{
    unsigned side = !!(mark->flags & MARK_REVERSED);
    bool is_answer = mark->flags & MARK_ACK;
    bool is_closed = flow->state & FLOW_CLOSED;
    uint32_t behind = flow->first_sequences[side] - mark->sequence;
    if (is_closed && !is_answer)
        return true;
    if (flow->state & FLOW_SENT_SYN << side)
        return behind && (is_closed || !is_answer);
    if (flow->state & FLOW_SENT_OTHER << side)
        return behind > RESEND_WINDOW_BYTES;
    return (flow->state & FLOW_SENT_OTHER << !side) &&
           (is_answer ? is_closed : !(flow->state & FLOW_FOLLOWED));
}

static inline void note_tcp(struct flow *flow, const struct flow_mark *mark)
{
    unsigned side = !!(mark->flags & MARK_REVERSED);
    if ((mark->flags & MARK_SYN) || !(flow->state & (FLOW_SENT_SYN | FLOW_SENT_OTHER) << side))
        flow->first_sequences[side] = mark->sequence;
    flow->state |= (mark->flags & MARK_SYN ? FLOW_SENT_SYN : FLOW_SENT_OTHER) << side |
                   (mark->flags & (MARK_FIN | MARK_RST) ? FLOW_CLOSED : 0);
}

/* NULL if the flow is not known, and this packet gives no reason to remember it. */
static struct flow *find_flow(struct shard *shard, const struct span *span, const struct item *item,
                              bool is_claimed)
{
    const struct flow_mark *mark = mark_of(shard, span, item);
    uint32_t hash = item->tag >> TAG_FLAG_BITS;
    uint64_t timeout_ns = span->plan->timeout_ns;
    struct flow *flow = flow_table_find(&shard->table, hash, &mark->key);
    bool has_ended = flow && item->clock_ns - flow->last_ns >= timeout_ns;
    if ((!flow || has_ended) && !is_claimed && !span->is_held && !is_watched(span, item))
        return NULL;
    if (!flow)
        flow = flow_table_add(&shard->table, hash, &mark->key, item->clock_ns, timeout_ns);
    else if (has_ended || ((mark->flags & MARK_SYN) && begins_connection(flow, mark)))
        flow_restart(&shard->table, flow);
    else
        flow->state |= FLOW_REPEATED | FLOW_TOUCHED;
    note_tcp(flow, mark);
    return flow;
}

static uint64_t hold(const struct shard *shard, const struct span *span, const struct item *item,
                     struct flow *flow)
{
    struct history_ring *history = shard->round->history;
    struct gpucap_info info = span->infos[item->index];
    uint64_t place = history->head + item->held;
    struct held held = {
        .previous = flow ? flow->held : 0,
        .time_ns = span->times[item->index],
        .clock_ns = item->clock_ns,
        .size = info.size,
        .wire_length = info.wire_length,
        .gap = held_gap(flow ? item->clock_ns - flow->last_ns : 0),
        .interface = (uint16_t)info.send_to,
        .port = (uint8_t)span->port,
    };
    history_put(history_at(history, place), &held, span->block + info.offset);
    if (flow)
        flow->held = place;
    return place;
}

/* Other shards are at the same counters. */
static void pay_counts(struct shard *shard)
{
    while (shard->owed_rules) {
        unsigned rule = take_lowest_bit(&shard->owed_rules);
        atomic_fetch_add(shard->owed_plan->rules[rule].matches, shard->matches[rule]);
        atomic_fetch_add(shard->owed_plan->rules[rule].cut_off, shard->cut_off[rule]);
        shard->matches[rule] = shard->cut_off[rule] = 0;
    }
}

static inline void owe_counts(struct shard *shard, const struct flow_plan *plan, uint64_t cut,
                              uint64_t matched)
{
    if (cut && plan != shard->owed_plan) {
        pay_counts(shard);
        shard->owed_plan = plan;
    }
    shard->owed_rules |= cut;
    while (cut) {
        unsigned rule = take_lowest_bit(&cut);
        shard->cut_off[rule]++;
        shard->matches[rule] += matched >> rule & 1;
    }
}

/* The forwarder is spared the packets that are only counted. */
static void pass_on(struct shard *shard, const struct flow_plan *plan, const struct pick *pick)
{
    bool is_picked = pick->followed || pick->begun || pick->finds ||
                     (pick->rules & (plan->telling | ~pick->cut));
    owe_counts(shard, plan, pick->cut, is_picked ? 0 : pick->rules);
    if (is_picked)
        shard->picks[shard->pick_count++] = *pick;
    shard->find_count += pick->finds != NULL;
}

static void take(struct shard *shard, const struct span *span, const struct item *item)
{
    struct pick pick = {item->rules, .position = item->position, .span = item->span,
                        .index = item->index};
    uint64_t met = claims_met(span, item);
    struct flow *flow = item->tag ? find_flow(shard, span, item, met) : NULL;
    if (span->is_held)
        pick.held = hold(shard, span, item, flow);
    if (item->is_borrowed)
        pick.borrowed = &mark_of(shard, span, item)->key;
    if (flow) {
        flow->last_ns = item->clock_ns;
        if (is_watched(span, item) || (seam_is_waiting(flow) && span->plan->splitting))
            seam_take(&shard->table, flow, span, mark_of(shard, span, item), &pick);
        met |= pick.rules & ~item->rules;
        if (met || (flow->state & FLOW_CLAIMED))
            claims_apply(&shard->table, flow, span, met, &pick);
    }
    pass_on(shard, span->plan, &pick);
}

static struct flow *guess_flow(const struct shard *shard, const struct item *item)
{
    return item->tag ? flow_table_find(&shard->table, item->tag >> TAG_FLAG_BITS, NULL) : NULL;
}

PREFETCHING void ask_early(const struct shard *shard, const struct span *span,
                           const struct item *item)
{
    __builtin_prefetch(
        &shard->table.slots[flow_table_home(&shard->table, item->tag >> TAG_FLAG_BITS)]);
    if (!span->is_held)
        return;
    __builtin_prefetch(&span->infos[item->index]);
    __builtin_prefetch(&span->times[item->index]);
}

PREFETCHING void ask_late(const struct shard *shard, const struct span *span,
                          const struct item *item)
{
    const struct flow *flow = guess_flow(shard, item);
    bool needs_all = span->is_held || (item->tag & TAG_WATCHED);
    if (flow)
        __builtin_prefetch(flow, 1);
    if (flow && needs_all)
        __builtin_prefetch(&flow->held, 1);
    if (item->tag && (flow || needs_all || item->rules))
        __builtin_prefetch(mark_of(shard, span, item));
    if (!span->is_held)
        return;
    struct gpucap_info info = span->infos[item->index];
    for (uint32_t at = 0; at < MIN(info.size + CACHE_LINE / 2, PREFETCH_MOST_BYTES);
         at += CACHE_LINE)
        __builtin_prefetch(span->block + info.offset + at, 0, 2);
}

void shard_run(struct shard *shard)
{
    const struct span *spans = shard->round->spans;
    const struct item *items = shard->items;
    uint32_t count = shard->item_count;
    for (uint32_t early = 0; early < count + 2 * LOOK_AHEAD; early++) {
        uint32_t late = early - LOOK_AHEAD;
        uint32_t now = late - LOOK_AHEAD;
        if (early < count)
            ask_early(shard, &spans[items[early].span], &items[early]);
        if (late < count)
            ask_late(shard, &spans[items[late].span], &items[late]);
        if (now < count)
            take(shard, &spans[items[now].span], &items[now]);
    }
    pay_counts(shard);
    history_publish();
}
