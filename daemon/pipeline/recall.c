#include "pipeline/recall.h"

#include "pipeline/delay.h"

/* Returns whether it was in time for every capture. */
static bool recall_packet(struct outlets *outlets, const struct ruleset *ruleset, unsigned rule,
                          uint64_t place)
{
    const struct route *route = &ruleset->routes[rule];
    const struct held *held = history_at(outlets->history, place);
    bool is_in_time = true;
    bool is_kept = false;
    for (uint64_t captures = route->captures; captures;) {
        struct delay *delay = ruleset->outlets[take_lowest_bit(&captures)]->delay;
        if (!delay || place < delay->floor) {
            is_in_time &= delay && (held->delays & delay->bit);
            continue;
        }
        delay_add(delay, outlets->history, place, ruleset, rule, NULL);
        is_kept = true;
    }
    counter_add(&route->account->tally.counts[RULE_RECALLED], is_kept);
    if (is_kept && held->outcome == OUTCOME_OPEN) {
        history_decide(outlets->history, place, OUTCOME_KEPT);
        counter_add(&outlets->tally->kept, 1);
    }
    return is_in_time;
}

/* Back through a flow's packets, for one rule. */
struct walk {
    const struct history_ring *history;
    const struct flow_plan *plan;
    unsigned rule;
    uint64_t floor;
    uint64_t since_ns;
    const struct held *held;
    bool is_short;
};

/* Returns the place of the next packet that the rule may have, or 0 at the end. */
static uint64_t step_back(struct walk *walk)
{
    for (uint64_t place; (place = walk->held->previous);) {
        if (place < walk->floor) {
            walk->is_short |= walk->held->clock_ns - walk->since_ns > held_gap_ns(walk->held);
            break;
        }
        const struct held *held = walk->held = history_at(walk->history, place);
        if (held->clock_ns < walk->since_ns)
            break;
        if (held->outcome != OUTCOME_DROPPED && walk->plan->listening[held->port] >> walk->rule & 1)
            return place;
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

void recall_flow(struct outlets *outlets, const struct ruleset *ruleset, unsigned rule,
                 uint64_t place)
{
    if (outlets_reached_limit(outlets))
        return;
    const struct history_ring *history = outlets->history;
    const struct held *held = history_at(history, place);
    struct walk walk = {history,
                        &ruleset->flows,
                        rule,
                        MAX(history_floor(history, place), history->settled),
                        held->clock_ns - MIN(held->clock_ns, ruleset->flows.rules[rule].history_ns),
                        .held = held};
    if (outlets->packet_limit)
        skip_surplus(&walk, outlets->packet_limit - counter_get(&outlets->tally->kept));
    while ((place = step_back(&walk)))
        walk.is_short |= !recall_packet(outlets, ruleset, rule, place);
    counter_add(&ruleset->routes[rule].account->tally.counts[RULE_SHORT_HISTORIES], walk.is_short);
}
