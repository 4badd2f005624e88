/* Tells IP from Ethernet, where the header before does not say which follows. <gpucap/headers.h>
 * includes this. */
#ifndef GPUCAP_GUESSES_H
#define GPUCAP_GUESSES_H

#include <gpucap/walk.h>

/* What a short Ethernet frame adds to an IP packet, with its checksum and a tap's trailer. */
#define GPUCAP_MAX_PADDING 32

enum gpucap_likeness {
    GPUCAP_UNLIKE,
    GPUCAP_LIKELY,
    GPUCAP_SURE
};

/* Whether these 6 bytes could begin an IP packet of `size`, give or take some padding. */
GPUCAP_INLINE int gpucap_fits_as_ip(OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t size)
{
    uint32_t version = bytes[0] >> 4;
    uint32_t length = version == 4 ? gpucap_read_16(bytes + 2) : 40 + gpucap_read_16(bytes + 4);
    return (version == 4 || version == 6) && size - length <= GPUCAP_MAX_PADDING;
}

/* Sure by IPv4's checksum, which a snaplen does not spoil, or else likely by its length. */
GPUCAP_OUTLINED uint32_t gpucap_looks_like_ip(OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t room)
{
    uint32_t version = room >= 20 ? bytes[0] >> 4 : 0;
    uint32_t size = version == 4 ? (bytes[0] & 15u) * 4 : version == 6 ? 40 : 0;
    if (size < 20 || size > room)
        return GPUCAP_UNLIKE;
    if (version == 4) {
        uint32_t sum = 0;
        GPUCAP_NO_UNROLL
        for (uint32_t at = 0; at < size; at += 2)
            sum += gpucap_read_16(bytes + at);
        if (sum % 0xffff == 0)
            return GPUCAP_SURE;
    }
    return gpucap_fits_as_ip(bytes, room) ? GPUCAP_LIKELY : GPUCAP_UNLIKE;
}

/* By what its type promises, under up to two tags: IP, ARP, or a PPPoE session. Of IPv6 that was
 * cut short, only the version can be checked. */
GPUCAP_OUTLINED uint32_t gpucap_looks_like_ethernet(OPEN_NET_GLOBAL const uint8_t *bytes,
                                                    uint32_t room)
{
    uint32_t at = 14;
    while (at < 22 && at <= room &&
           gpucap_kind_of_type(gpucap_read_16(bytes + at - 2)) == GPUCAP_VLAN)
        at += 4;
    if (at + 4 > room)
        return GPUCAP_UNLIKE;
    uint32_t type = gpucap_read_16(bytes + at - 2);
    int is_ipv6 = type == 0x86dd && bytes[at] >> 4 == 6;
    int is_ip = is_ipv6 || (type == 0x0800 && bytes[at] >> 4 == 4);
    if ((is_ip && gpucap_looks_like_ip(bytes + at, room - at)) ||
        (type == 0x0806 && gpucap_read_32(bytes + at) == 0x00010800) ||
        (type == 0x8864 && gpucap_read_16(bytes + at) == 0x1100))
        return GPUCAP_SURE;
    return is_ipv6 ? GPUCAP_LIKELY : GPUCAP_UNLIKE;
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
