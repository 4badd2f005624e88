#include "datapath/history_replay.h"

#include <stdlib.h>

#include "datapath/history_queue.h"

/* Back through a flow's packets, for one rule. */
struct walk {
    const struct history_ring *history;
    const struct policy *policy;
    unsigned rule;
    uint64_t floor;
    uint64_t since_ns;
    uint64_t until_ns; /* what is later than this came before a file's time went back */

    const struct held *held;
    bool wants_only_syns; /* the rest belong to an earlier connection */
    bool takes_all;       /* connections on these ports, since an alert may be of an earlier one */
    bool is_short;
    uint64_t withheld;
};

/* Returns the place of the connection's previous packet, or 0 at the end. */
static uint64_t previous_place(struct walk *walk)
{
    for (uint64_t place; (place = walk->held->previous);) {
        if (walk->wants_only_syns && (walk->held->role & HELD_OPENS_FIRST))
            break;
        walk->wants_only_syns |= !walk->takes_all && (walk->held->role & HELD_TAKES_OVER);
        if (place < walk->floor) {
            walk->is_short |= walk->held->clock_ns - walk->since_ns > held_gap_ns(walk->held);
            break;
        }
        const struct held *held = walk->held = history_at(walk->history, place);
        if (held->clock_ns < walk->since_ns || held->clock_ns > walk->until_ns)
            break;
        if (!walk->wants_only_syns || (held->role & HELD_OPENS))
            return place;
    }
    return 0;
}

static bool find_edit(const struct walk *walk, uint64_t place, struct packet *edited)
{
    return history_find_edit(walk->history, place,
                             walk->policy->flows.rules[walk->rule].fingerprint, edited);
}

static bool is_for_rule(const struct walk *walk)
{
    const struct held *held = walk->held;
    const struct flow_plan *plan = &walk->policy->flows;
    uint64_t bit = UINT64_C(1) << walk->rule;
    /* With `except`, hearing an earlier copy is not having it. */
    uint64_t had = flow_plan_hearing(plan, walk->history->port_sets[held->copy_of]) &
                   ~plan->excepting_histories;
    return (plan->listening[held->port] & ~had & bit) &&
           !(held->barred & flow_plan_pack_barred(plan, bit)) &&
           !((held->role & HELD_ENCRYPTED) && (plan->cutting_encrypted & bit));
}

/* As previous_place, of the next packet that the rule may have. */
static uint64_t step_back(struct walk *walk)
{
    for (uint64_t place; (place = previous_place(walk));) {
        if (!is_for_rule(walk))
            continue;
        if (walk->held->outcome == OUTCOME_DROPPED)
            walk->is_short = true;
        else if (!policy_needs_edits(walk->policy, walk->rule) ||
                 find_edit(walk, place, &(struct packet){0}))
            return place;
        else
            walk->withheld++;
    }
    return 0;
}

/* Leaves the places in the context's list, the newest first. Returns how many there are. */
static size_t collect(struct slice_context *context, struct walk *walk)
{
    size_t count = 0;
    for (uint64_t place; (place = step_back(walk)); context->replayed[count++] = place)
        if (count == context->replayed_room)
            context->replayed =
                must(reallocarray(context->replayed, context->replayed_room = 2 * count + 64,
                                  sizeof *context->replayed));
    return count;
}

/* Where a flow's packets go. */
struct replay {
    uint32_t sinks;
    uint32_t direct; /* the ports among those that get them at once */
    uint32_t flow_hash;
    unsigned arrival;
};

/* A long history would overrun a live port, and cost other flows their packets. */
static uint32_t find_direct(const struct slice_work *work, const struct policy *policy,
                            struct replay replay, size_t count)
{
    uint32_t direct = 0;
    for (uint64_t sinks = replay.sinks; sinks;) {
        unsigned number = take_lowest_bit(&sinks);
        const struct history_queue *queue = policy->sinks[number]->history_queue;
        if (queue && queue->is_prompt &&
            (work->context->backpressure.is_blocking ||
             (count + history_queue_port_backlog(queue) <= 2 * PORT_BACKLOG_MOST &&
              !history_queue_has_flow(queue, replay.flow_hash))))
            direct |= 1u << number;
    }
    return direct;
}

static void replay_packet(struct slice_work *work, struct walk *walk, struct replay replay,
                          uint64_t place)
{
    const struct slice_context *context = work->context;
    const struct policy *policy = walk->policy;
    struct held *held = history_at(context->history, place);
    struct packet packet = {held->data, held->size, held->wire_length, held->time_ns};
    bool is_edited = policy_needs_edits(policy, walk->rule) && find_edit(walk, place, &packet);
    bool is_kept = false;
    uint32_t direct = 0;
    for (uint64_t sinks = replay.sinks; sinks;) {
        unsigned number = take_lowest_bit(&sinks);
        struct history_queue *queue = policy->sinks[number]->history_queue;
        if (!queue || place < queue->floor) {
            walk->is_short |= !queue || !(held->history_queues & queue->bit);
            continue;
        }
        is_kept = true;
        if (replay.direct >> number & 1) {
            direct |= (uint32_t) !(held->history_queues & queue->bit) << number;
            held->history_queues |= queue->bit;
            continue;
        }
        if (history_queue_add(queue, context->history, place, policy, walk->rule,
                              is_edited ? &packet : NULL))
            history_queue_note_flow(queue, replay.flow_hash, place);
    }
    if (direct)
        slice_send(
            work, policy, direct, packet,
            (struct packet_metadata){UINT64_C(1) << walk->rule, .interface = held->interface},
            replay.arrival);
    counter_add(&policy->routes[walk->rule].counters->counts[RULE_FROM_HISTORY], is_kept);
    if (is_kept && held->outcome == OUTCOME_OPEN) {
        history_decide(context->history, place, OUTCOME_KEPT);
        counter_add(&context->counters->kept, 1);
    }
}

/* From the packet before `held` on, which would lie at `place`. */
static struct walk begin_walk(const struct history_ring *history, const struct policy *policy,
                              unsigned rule, const struct held *held, uint64_t place)
{
    return (struct walk){
        history,
        policy,
        rule,
        MAX(history_floor(history, place), history->settled),
        held->clock_ns - MIN(held->clock_ns, policy->flows.rules[rule].history_ns),
        held->clock_ns + policy->flows.timeouts.other_ns,
        .held = held,
    };
}

static void replay_all(struct slice_work *work, struct walk *walk, struct replay replay)
{
    struct slice_context *context = work->context;
    if (!replay.sinks || slices_reached_limit(context))
        return;
    size_t count = collect(context, walk);
    replay.direct = find_direct(work, walk->policy, replay, count);
    while (count && !slices_reached_limit(context))
        replay_packet(work, walk, replay, context->replayed[--count]);
    counter *counts = walk->policy->routes[walk->rule].counters->counts;
    counter_add(&counts[RULE_SHORT_HISTORIES], walk->is_short);
    counter_add(&counts[RULE_WITHHELD], walk->withheld);
}

void history_replay_match(struct slice_work *work, const struct block_view *view, unsigned rule,
                          const struct pick *pick)
{
    const struct history_ring *history = work->context->history;
    const struct policy *policy = view->policy;
    struct walk walk =
        begin_walk(history, policy, rule, history_at(history, pick->held), pick->held);
    walk.wants_only_syns = pick->apart >> rule & 1;
    uint32_t sinks = policy_choose_members(policy, policy_flow_sinks(policy, rule, pick),
                                           view_balance_hash(view, pick->index));
    replay_all(work, &walk, (struct replay){sinks, 0, pick->flow_hash, view->queue});
}

void history_replay_flow(struct slice_work *work, const struct policy *policy, unsigned rule,
                         const struct flow *flow, uint32_t balance_hash, uint64_t clock_ns)
{
    const struct history_ring *history = work->context->history;
    struct held now = {flow->held, .clock_ns = clock_ns,
                       .gap = held_gap(clock_ns - MIN(clock_ns, flow->last_ns))};
    struct walk walk = begin_walk(history, policy, rule, &now, history->head);
    walk.takes_all = true;
    /* Something has seen the flow, so with no packet in reach its history has gone. */
    walk.is_short = flow->held < walk.floor || flow->last_ns < walk.since_ns;
    replay_all(
        work, &walk,
        (struct replay){policy_choose_members(policy, policy->routes[rule].sinks, balance_hash),
                        .flow_hash = flow->hash << FLOW_HASH_FLAG_BITS});
}
