/* What each rule has to do with a flow: whether it follows it, and how much it has had of it. */
#pragma once

#include "flow/round.h"
#include "flow/table.h"

/* The claiming rules that the packet meets. A kernel must have sent it somewhere. */
uint64_t claims_met(const struct span *span, const struct item *item);

/* Sets the pick's `followed`, `begun` and `cut`. */
void claims_apply(struct flow_table *table, struct flow *flow, const struct span *span,
                  uint64_t met, struct pick *pick);

/* The usual packet of a long flow: the only claim is past its cutoff, and the rules that the packet
 * meets want nothing more. Returns that claim's rule as a bit, or 0 if claims_apply must decide. */
static inline uint64_t claims_plain_cut(const struct flow *flow, const struct span *span,
                                        uint64_t met)
{
    const struct flow_plan *plan = span->plan;
    for (uint64_t rules = flow->state & FLOW_HAS_ANY_PIECE ? 0 : plan->cutting; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        uint64_t bit = UINT64_C(1) << rule;
        if (plan->rules[rule].id != flow->claim.id)
            continue;
        uint64_t followed = flow->claim.follows ? plan->following & plan->listening[span->port] : 0;
        bool is_plain =
            !(met & (~bit | plan->telling)) && bit & (followed | (met & ~plan->following));
        return is_plain && flow->claim.bytes >= plan->rules[rule].cutoff_bytes ? bit : 0;
    }
    return 0;
}
