#include "datapath/history_replay.h"

#include "datapath/history_queue.h"

/* Back through a flow's packets, for one rule. */
struct walk {
    const struct history_ring *history;
    const struct ruleset *ruleset;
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
    const struct flow_plan *plan = &walk->ruleset->flows;
    for (uint64_t place; (place = previous_place(walk));) {
        if (!(plan->listening[walk->held->port] >> walk->rule & 1))
            continue;
        if (walk->held->outcome == OUTCOME_DROPPED)
            walk->is_short = true;
        else if (!outlets_need_edits(walk->ruleset, walk->rule) ||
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

static void replay_packet(struct outlets *outlets, struct walk *walk, uint64_t captures,
                          uint64_t place)
{
    const struct ruleset *ruleset = walk->ruleset;
    const struct held *held = walk->held;
    bool is_kept = false;
    while (captures) {
        struct history_queue *history_queue =
            ruleset->entries[take_lowest_bit(&captures)]->history_queue;
        if (!history_queue || place < history_queue->floor) {
            walk->is_short |= !history_queue || !(held->history_queues & history_queue->bit);
            continue;
        }
        history_queue_add(history_queue, outlets->history, place, ruleset, walk->rule,
                          walk->edited.data ? &walk->edited : NULL);
        is_kept = true;
    }
    counter_add(&ruleset->routes[walk->rule].account->counters.counts[RULE_FROM_HISTORY], is_kept);
    if (is_kept && held->outcome == OUTCOME_OPEN) {
        history_decide(outlets->history, place, OUTCOME_KEPT);
        counter_add(&outlets->counters->kept, 1);
    }
}

void history_replay_flow(struct outlets *outlets, const struct ruleset *ruleset, unsigned rule,
                         const struct pick *pick)
{
    const struct route *route = &ruleset->routes[rule];
    uint32_t captures = route->captures & outlets_of_flow(ruleset, rule, pick);
    if (!captures || outlets_reached_limit(outlets))
        return;
    const struct history_ring *history = outlets->history;
    const struct held *held = history_at(history, pick->held);
    struct walk walk = {
        history,
        ruleset,
        rule,
        MAX(history_floor(history, pick->held), history->settled),
        held->clock_ns - MIN(held->clock_ns, ruleset->flows.rules[rule].history_ns),
        held->clock_ns + ruleset->flows.timeouts.other_ns,
        held,
        .wants_only_syns = pick->apart >> rule & 1,
    };
    if (outlets->packet_limit)
        skip_surplus(&walk, outlets->packet_limit - counter_get(&outlets->counters->kept));
    for (uint64_t place; (place = step_back(&walk));)
        replay_packet(outlets, &walk, captures, place);
    counter_add(&route->account->counters.counts[RULE_SHORT_HISTORIES], walk.is_short);
    counter_add(&route->account->counters.counts[RULE_WITHHELD], walk.withheld);
}
