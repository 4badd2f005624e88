/* Finds the strings that lie across the boundaries between a flow's TCP segments.
 * A packet's flow metadata is enough to rule that out for nearly all of them. */
#pragma once

#include "flow/pick.h"
#include "flow/table.h"

/* Takes a flow's packets with FLOW_HASH_WATCHED, as they arrive. Adds to the pick the rules that
 * this one completes a match for, and the finds, which the caller frees. */
void cross_segment_take(struct flow_table *table, struct flow *flow, const struct block_view *view,
                        const struct flow_metadata *metadata, struct pick *pick);
