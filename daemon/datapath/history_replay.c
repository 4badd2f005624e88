#include "datapath/history_replay.h"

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
    bool is_short;
    uint64_t withheld;
    struct packet edited; /* if the rule needs edits */
};

/* Returns the place of the connection's previous packet, or 0 at the end. */
static uint64_t previous_place(struct walk *walk)
{
    for (uint64_t place; (place = walk->held->previous);) {
        if (walk->wants_only_syns && (walk->held->role & HELD_OPENS_FIRST))
            break;
        walk->wants_only_syns |= !!(walk->held->role & HELD_TAKES_OVER);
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

/* Likewise, of the next packet that the rule may have. */
static uint64_t step_back(struct walk *walk)
{
    const struct flow_plan *plan = &walk->policy->flows;
    for (uint64_t place; (place = previous_place(walk));) {
        if (!(plan->listening[walk->held->port] >> walk->rule & 1) ||
            (walk->held->barred & flow_plan_pack_barred(plan, UINT64_C(1) << walk->rule)))
            continue;
        if (walk->held->outcome == OUTCOME_DROPPED)
            walk->is_short = true;
        else if (!policy_needs_edits(walk->policy, walk->rule) ||
                 history_find_edit(walk->history, place, plan->rules[walk->rule].fingerprint,
                                   &walk->edited))
            return place;
        else
            walk->withheld++;
    }
    return 0;
}

/* Passes over the newest packets, until the rest fit in `room`. */
static void skip_surplus(struct walk *walk, uint64_t room)
{
    struct walk ahead = *walk;
    for (uint64_t count = 1; step_back(&ahead); count++)
        if (count > room)
            step_back(walk);
}

static void replay_packet(const struct slice_context *context, struct walk *walk, uint64_t captures,
                          uint64_t place)
{
    const struct policy *policy = walk->policy;
    const struct held *held = walk->held;
    bool is_kept = false;
    while (captures) {
        struct history_queue *queue = policy->sinks[take_lowest_bit(&captures)]->history_queue;
        if (!queue || place < queue->floor) {
            walk->is_short |= !queue || !(held->history_queues & queue->bit);
            continue;
        }
        history_queue_add(queue, context->history, place, policy, walk->rule,
                          walk->edited.data ? &walk->edited : NULL);
        is_kept = true;
    }
    counter_add(&policy->routes[walk->rule].counters->counts[RULE_FROM_HISTORY], is_kept);
    if (is_kept && held->outcome == OUTCOME_OPEN) {
        history_decide(context->history, place, OUTCOME_KEPT);
        counter_add(&context->counters->kept, 1);
    }
}

void history_replay_flow(const struct slice_context *context, const struct policy *policy,
                         unsigned rule, const struct pick *pick)
{
    const struct route *route = &policy->routes[rule];
    uint32_t captures = route->captures & policy_flow_sinks(policy, rule, pick);
    if (!captures || slices_reached_limit(context))
        return;
    const struct history_ring *history = context->history;
    const struct held *held = history_at(history, pick->held);
    struct walk walk = {
        history,
        policy,
        rule,
        MAX(history_floor(history, pick->held), history->settled),
        held->clock_ns - MIN(held->clock_ns, policy->flows.rules[rule].history_ns),
        held->clock_ns + policy->flows.timeouts.other_ns,
        held,
        .wants_only_syns = pick->apart >> rule & 1,
    };
    if (context->packet_limit)
        skip_surplus(&walk, context->packet_limit - counter_get(&context->counters->kept));
    for (uint64_t place; (place = step_back(&walk));)
        replay_packet(context, &walk, captures, place);
    counter_add(&route->counters->counts[RULE_SHORT_HISTORIES], walk.is_short);
    counter_add(&route->counters->counts[RULE_WITHHELD], walk.withheld);
}
