#pragma once

#include "datapath/slice.h"

/* Gives a rule's captures the history of a flow, whose picked packet has just met that rule.
 * Under a packet limit, the oldest go first. In the slice's turn. */
void history_replay_flow(const struct slice_context *context, const struct policy *policy,
                         unsigned rule, const struct pick *pick);
