/* What each rule has to do with a flow: whether it follows it, and how much it has had of it. */
#pragma once

#include "flow/pick.h"
#include "flow/table.h"

/* The stateful rules that the packet meets. A kernel must have sent it somewhere. */
uint64_t rule_states_met(const struct block_view *view, uint32_t index, uint64_t verdict_rules);

/* Starts afresh the counts of the rules that do not follow it. */
void rule_states_recount(struct flow *flow);

/* Adds to the pick's `followed`, `begun` and `cut`, and sets its `sinks`, for those `rules`. */
void rule_states_apply(struct flow_table *table, struct flow *flow, const struct block_view *view,
                       uint64_t rules, uint64_t met, struct pick *pick);

/* Has the rule with that id follow it to all its sinks. Returns whether it did not already. */
bool rule_states_follow(struct flow_table *table, struct flow *flow, uint32_t id);

/* The usual packet of a long flow: its only rule state is past its cutoff, and the rules that the
 * packet meets want nothing more. This says which packets those are, for flows with a like rule
 * state. */
struct plain_cut {
    struct rule_state rule_state; /* with the cutoff for its bytes */
    unsigned rule;
    uint64_t met;     /* it meets just these rules, unless that is 0 */
    bool takes_unmet; /* or it meets none */
};

struct plain_cut rule_states_plain_cut(const struct block_view *view, struct rule_state rule_state);
