#pragma once

#include "datapath/outlets.h"

/* Gives a rule's captures the history of a flow, whose picked packet has just met that rule.
 * Under a packet limit, the oldest go first. Datapath thread only. */
void history_replay_flow(struct outlets *outlets, const struct ruleset *ruleset, unsigned rule,
                         const struct pick *pick);
