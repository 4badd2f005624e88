/* Finds the VLANs and the tunnel that a packet's flow lies under, for an event. */
#pragma once

#include "base/event.h"
#include "block/packet.h"

void nesting_of(const struct packet *packet, uint32_t link_type, struct event_nesting *nesting);
