/* Finds the strings and server names that lie across the seams between a flow's TCP segments. A
 * packet's mark is enough to rule that out for nearly all of them. */
#pragma once

#include "flow/burst.h"
#include "flow/table.h"

/* Takes a flow's packets in order. Adds to the pick the rules that this one completes a match for,
 * and the finds, which the caller frees. */
void seam_take(struct flow_table *table, struct flow *flow, const struct span *span,
               const struct flow_mark *mark, struct pick *pick);

static inline bool seam_is_waiting(const struct flow *flow)
{
    return flow->state & (FLOW_HAS_PIECE << PIECE_HELLO) * 3;
}
