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

void recall_flow(struct outlets *outlets, const struct ruleset *ruleset, unsigned rule,
                 uint64_t place)
{
    const struct history_ring *history = outlets->history;
    const struct flow_plan *plan = &ruleset->flows;
    const struct held *held = history_at(history, place);
    uint64_t floor = MAX(history_floor(history, place), history->settled);
    uint64_t since_ns = held->clock_ns - MIN(held->clock_ns, plan->rules[rule].history_ns);
    bool is_whole = true;
    while ((place = held->previous) && !outlets_reached_limit(outlets)) {
        if (place < floor) {
            is_whole &= held->clock_ns - since_ns <= held_gap_ns(held);
            break;
        }
        held = history_at(history, place);
        if (held->clock_ns < since_ns)
            break;
        if (held->outcome != OUTCOME_DROPPED && plan->listening[held->port] >> rule & 1)
            is_whole &= recall_packet(outlets, ruleset, rule, place);
    }
    counter_add(&ruleset->routes[rule].account->tally.counts[RULE_SHORT_HISTORIES], !is_whole);
}
