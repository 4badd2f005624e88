/* The actions for a packet that needs more than sending: one that has a kernel's answer, an event
 * or a flow. */
#pragma once

#include "datapath/slice.h"

/* Without flows, the pick has only the rules and the index. */
void packet_actions_take(struct slice_work *work, const struct block_view *view,
                         const struct pick *pick);
