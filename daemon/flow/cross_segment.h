/* Finds the strings and server names that lie across the boundaries between a flow's TCP segments.
 * A packet's flow metadata is enough to rule that out for nearly all of them. */
#pragma once

#include "flow/pick.h"
#include "flow/table.h"

/* Takes a flow's packets in order. Adds to the pick the rules that this one completes a match for,
 * and the finds, which the caller frees. */
void cross_segment_take(struct flow_table *table, struct flow *flow, const struct block_view *view,
                        const struct flow_metadata *metadata, struct pick *pick);

static inline bool cross_segment_is_waiting(const struct flow *flow)
{
    return flow->state & (FLOW_HAS_EXTENSION << EXTENSION_HELLO) * 3;
}
