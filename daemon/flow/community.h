/* The Community ID that an event has. */
#pragma once

#include "base/event.h"
#include "block/flow_metadata.h"
#include "block/packet.h"

/* It is of the innermost IP packet, and empty if there is none or if its ports cannot be known.
 * `borrowed` may be NULL; a later fragment needs it. */
void community_id(const struct packet *packet, uint32_t link_type, const struct flow_key *borrowed,
                  char id[COMMUNITY_ID_BYTES]);
