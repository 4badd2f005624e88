/* Checks the Internet checksum of TCP and UDP. */
#pragma once

#include "block/packet.h"

/* For the first IP packet in an Ethernet frame with no tags. It says no where it cannot tell, and
 * takes a checksum of 0 for none. */
bool checksum_is_wrong(const struct packet *frame);
