/* What each rule has to do with a flow: whether it follows it, and how much it has had of it. */
#pragma once

#include "flow/round.h"
#include "flow/table.h"

/* The claiming rules that the packet meets. A kernel must have sent it somewhere. */
uint64_t claims_met(const struct span *span, const struct item *item);

/* Sets the pick's `followed`, `begun` and `cut`. */
void claims_apply(struct flow_table *table, struct flow *flow, const struct span *span,
                  uint64_t met, struct pick *pick);
