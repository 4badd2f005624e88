/* Checks the Internet checksum of TCP and UDP. */
#pragma once

#include "block/packet.h"

enum checksum {
    CHECKSUM_ABSENT, /* or 0, or of bytes that are not all there */
    CHECKSUM_RIGHT,
    CHECKSUM_WRONG,
};

/* For the first IP packet in an Ethernet frame with no tags. */
enum checksum checksum_check(const struct packet *frame);
