/* Tells IP from Ethernet, where the header before does not say which follows. <gpucap/headers.h>
 * includes this. */
#ifndef GPUCAP_GUESSES_H
#define GPUCAP_GUESSES_H

#include <gpucap/walk.h>

/* What a short Ethernet frame adds to an IP packet, with its checksum and a tap's trailer. */
#define GPUCAP_MAX_PADDING 32

/* By its length, or since a snaplen may have cut the packet, by IPv4's checksum. */
GPUCAP_OUTLINED int gpucap_looks_like_ip(OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t room)
{
    if (room >= 40 && bytes[0] >> 4 == 6)
        return room - 40 - gpucap_read_16(bytes + 4) <= GPUCAP_MAX_PADDING;
    uint32_t size = room >= 20 && bytes[0] >> 4 == 4 ? (bytes[0] & 15u) * 4 : 0;
    if (size < 20 || size > room)
        return 0;
    if (room - gpucap_read_16(bytes + 2) <= GPUCAP_MAX_PADDING)
        return 1;
    uint32_t sum = 0;
    GPUCAP_NO_UNROLL
    for (uint32_t at = 0; at < size; at += 2)
        sum += gpucap_read_16(bytes + at);
    return sum % 0xffff == 0;
}

/* By what its type promises, under up to two tags: IP, ARP, or a PPPoE session. */
GPUCAP_OUTLINED int gpucap_looks_like_ethernet(OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t room)
{
    uint32_t at = 14;
    while (at < 22 && at <= room &&
           gpucap_kind_of_type(gpucap_read_16(bytes + at - 2)) == GPUCAP_VLAN)
        at += 4;
    if (at + 4 > room)
        return 0;
    uint32_t type = gpucap_read_16(bytes + at - 2);
    return type == 0x0800   ? bytes[at] >> 4 == 4 && gpucap_looks_like_ip(bytes + at, room - at)
           : type == 0x86dd ? bytes[at] >> 4 == 6
           : type == 0x0806 ? gpucap_read_32(bytes + at) == 0x00010800
                            : type == 0x8864 && gpucap_read_16(bytes + at) == 0x1100;
}

/* The first of `count` places, 4 bytes apart from `at` on, that looks like Ethernet; or 0. */
GPUCAP_INLINE uint32_t gpucap_find_ethernet(OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t room,
                                            uint32_t at, uint32_t count)
{
    GPUCAP_NO_UNROLL
    for (; count && at < room; count--, at += 4)
        if (gpucap_looks_like_ethernet(bytes + at, room - at))
            return at;
    return 0;
}

#endif
