/* The Community ID that an event has. */
#pragma once

#include "base/event.h"
#include "block/flow_metadata.h"
#include "block/packet.h"

/* It is of the innermost IP packet, and empty if there is none or if its ports cannot be known. A
 * fragment then gives its identification. `borrowed` may be NULL, or have a later fragment's ports.
 */
void community_identify(const struct packet *packet, const struct flow_key *borrowed,
                        struct event *event);
