/* Steps over the headers that begin a capture's packets. <gpucap/headers.h> includes this. */
#ifndef GPUCAP_STEPS_LINK_H
#define GPUCAP_STEPS_LINK_H

#include <gpucap/walk.h>

/* The address family is in the byte order of whichever host wrote it, and IPv6's number varies. */
GPUCAP_STEP(gpucap_step_loopback)
{
    uint32_t family = room < 4 || bytes[1] || bytes[2] ? 0 : bytes[0] + bytes[3];
    int ipv6 = family == 10 || family == 24 || family == 28 || family == 30;
    return gpucap_pass(walk, 4, family == 2 ? GPUCAP_IPV4 : ipv6 ? GPUCAP_IPV6 : GPUCAP_NOTHING);
}

/* Its first byte says unicast or broadcast. */
GPUCAP_STEP(gpucap_step_hdlc)
{
    return room >= 4 && (bytes[0] & 0x7f) == 0x0f && gpucap_pass_typed(walk, 4, 2, 0);
}

/* The address and control bytes may be left out, and an odd protocol number may be one byte. A
 * capture of a serial line may have Cisco's HDLC in its place. */
GPUCAP_STEP(gpucap_step_ppp)
{
    if (!walk->ip_version && room >= 2 && !bytes[1] && gpucap_step_hdlc(walk, bytes, room))
        return 1;
    uint32_t at = room >= 2 && gpucap_read_16(bytes) == 0xff03 ? 2 : 0;
    uint32_t width = room > at && (bytes[at] & 1) ? 1 : 2;
    if (room < at + width || bytes[at] == 0xff)
        return 0;
    uint32_t protocol = width == 1 ? bytes[at] : gpucap_read_16(bytes + at);
    return gpucap_pass(walk, at + width,
                       protocol == 0x21                         ? GPUCAP_IPV4
                       : protocol == 0x57                       ? GPUCAP_IPV6
                       : protocol == 0x281 || protocol == 0x283 ? GPUCAP_MPLS
                                                                : GPUCAP_NOTHING);
}

/* The packet is the attribute of type 9. Lengths and types are in the byte order of whichever host
 * wrote them, and every type is small. */
GPUCAP_STEP(gpucap_step_nflog)
{
    for (uint32_t at = 4; at + 4 <= room;) {
        int is_little = bytes[at + 2] && !(bytes[at + 3] & 0x3f) && bytes[at + 2] < 0x40;
        uint32_t length =
            is_little ? gpucap_read_little_16(bytes + at) : gpucap_read_16(bytes + at);
        if (bytes[is_little ? at + 2 : at + 3] == 9)
            return gpucap_pass_to_ip(walk, at + 4);
        if (length < 4)
            return 0;
        at += (length + 3) & ~3u;
    }
    return 0;
}

GPUCAP_STEP(gpucap_step_radiotap)
{
    return room >= 8 && !bytes[0] && gpucap_read_little_16(bytes + 2) >= 8 &&
           gpucap_pass(walk, gpucap_read_little_16(bytes + 2), GPUCAP_WLAN);
}

GPUCAP_STEP(gpucap_step_ppi)
{
    return room >= 8 && !bytes[0] && gpucap_read_little_16(bytes + 2) >= 8 &&
           gpucap_pass_to_link(walk, gpucap_read_little_16(bytes + 2),
                               gpucap_read_little_32(bytes + 4));
}

/* A record of type 1 has a packet. */
GPUCAP_STEP(gpucap_step_pktap)
{
    return room >= 12 && gpucap_read_little_32(bytes) >= 12 &&
           gpucap_read_little_32(bytes + 4) == 1 &&
           gpucap_pass_to_link(walk, gpucap_read_little_32(bytes),
                               gpucap_read_little_32(bytes + 8));
}

/* The top bit of the type, and of each extension, says that an extension follows. Two bytes of
 * padding come before Ethernet. */
GPUCAP_STEP(gpucap_step_erf)
{
    uint32_t size = 16;
    for (uint32_t more = 8; size <= room && bytes[more] >> 7; size += 8)
        more = size;
    uint32_t type = room >= 16 ? bytes[8] & 0x7f : 0;
    if (type == 2 || type == 11 || type == 16 || type == 20)
        return gpucap_pass(walk, size + 2, GPUCAP_ETHERNET);
    if (type == 1 || type == 10 || type == 15 || type == 19)
        return gpucap_pass(walk, size, GPUCAP_PPP);
    return (type == 22 || type == 23) && gpucap_pass_to_ip(walk, size);
}

/* A data frame in clear. Some drivers pad its header to a multiple of 4, and some access points
 * swap its first two bytes in CAPWAP. Of an aggregate, only the first part is read. */
GPUCAP_STEP(gpucap_step_wlan)
{
    if (room < 24)
        return 0;
    int is_swapped = walk->next == GPUCAP_WLAN_IN_CAPWAP && (bytes[0] & 0x4f) != 0x08;
    uint32_t type = bytes[is_swapped];
    uint32_t flags = bytes[!is_swapped];
    uint32_t size = (flags & 3) == 3 ? 30 : 24;
    if ((type & 0x4f) != 0x08 || (flags & 0x40))
        return 0;
    if (type & 0x80) {
        uint32_t is_aggregate = size < room && bytes[size] >> 7;
        size += 2 + (flags & 0x80 ? 4 : 0) + is_aggregate * 14;
    }
    int is_padded = size + 4 <= room && bytes[size + 2] == 0xaa && bytes[size + 3] == 0xaa;
    return gpucap_pass(walk, size + is_padded * 2, GPUCAP_SNAP);
}

#endif
