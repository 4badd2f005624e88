/* Which rules a packet is kept from, because a rule that they except takes it. */
#pragma once

#include "flow/pick.h"

/* `taken` has the rules that meet or follow the packet. Those of its verdict's `rules` that have a
 * kernel count only if that has sent it somewhere. */
static inline uint64_t except_barred(const struct block_view *view, uint32_t index, uint64_t rules,
                                     uint64_t taken)
{
    const struct flow_plan *plan = view->plan;
    uint64_t barred = 0;
    for (taken &= plan->excepted; taken;) {
        unsigned rule = take_lowest_bit(&taken);
        if (!((rules & plan->with_kernel) >> rule & 1) ||
            view_ask_kernel(view, index, rules, rule, NULL))
            barred |= plan->rules[rule].excepted_by;
    }
    return barred;
}

/* A verdict's rules, as far as rules without flows bar them. */
static inline uint64_t except_stateless(const struct block_view *view, uint32_t index,
                                        uint64_t rules)
{
    return rules & view->plan->excepted
               ? rules & ~except_barred(view, index, rules, rules & ~view->plan->stateful)
               : rules;
}
