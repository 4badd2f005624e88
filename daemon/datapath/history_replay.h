/* Gives a rule's sinks the earlier packets of a flow that it has begun to follow. In the slice's
 * turn. */
#pragma once

#include "datapath/slice.h"
#include "flow/table.h"

/* For those before the pick, which is in the history. */
void history_replay_match(struct slice_work *work, const struct block_view *view, unsigned rule,
                          const struct pick *pick);

/* For all that it has had, as far back as the rule's history reaches from now. */
void history_replay_flow(struct slice_work *work, const struct policy *policy, unsigned rule,
                         const struct flow *flow, uint32_t balance_hash, uint64_t clock_ns);
