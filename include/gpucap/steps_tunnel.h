/* Steps over the headers of tunnels and mirrors. <gpucap/headers.h> includes this. */
#ifndef GPUCAP_STEPS_TUNNEL_H
#define GPUCAP_STEPS_TUNNEL_H

#include <gpucap/guesses.h>

/* ERSPAN I shares its type with II, but has no sequence number and no header of its own. Aruba's
 * access points have a type for each of their networks. 0x6400 is MikroTik's EoIP. */
GPUCAP_INLINE uint32_t gpucap_kind_in_gre(uint32_t type, uint32_t sequenced)
{
    int is_aruba = type >= 0x8200 && type <= 0x8370 && type % 16 == 0;
    return type == 0x22eb || (type == 0x88be && sequenced) ? (uint32_t)GPUCAP_ERSPAN
           : type == 0x88be || type == 0x6400              ? (uint32_t)GPUCAP_ETHERNET
           : type == 0x883e                                ? (uint32_t)GPUCAP_WCCP
           : type == 0x8909                                ? (uint32_t)GPUCAP_TRUSTSEC_IN_GRE
           : is_aruba                                      ? (uint32_t)GPUCAP_WLAN
                                                           : gpucap_kind_of_type(type);
}

/* Version 1 is PPTP's. Source routing, long obsolete, is not understood. */
GPUCAP_STEP(gpucap_step_gre)
{
    if (room < 4 || (bytes[0] & 0x40) || (bytes[1] & 7) > 1)
        return 0;
    uint32_t sequenced = bytes[0] >> 4 & 1;
    uint32_t words =
        1 + (bytes[0] >> 7) + (bytes[0] >> 5 & 1) + sequenced + (bytes[1] & 1 ? bytes[1] >> 7 : 0);
    return gpucap_pass(walk, words * 4, gpucap_kind_in_gre(gpucap_read_16(bytes + 2), sequenced));
}

/* Version 1 is type II, and 2 is type III, which says what it holds and may have a second part. */
GPUCAP_STEP(gpucap_step_erspan)
{
    if (room >= 8 && bytes[0] >> 4 == 1)
        return gpucap_pass(walk, 8, GPUCAP_ETHERNET);
    if (room < 12 || bytes[0] >> 4 != 2)
        return 0;
    uint32_t size = bytes[11] & 1 ? 20 : 12;
    uint32_t frame_type = bytes[10] >> 2 & 31;
    return frame_type == 2 ? gpucap_pass_to_ip(walk, size)
                           : gpucap_pass(walk, size, frame_type ? GPUCAP_NOTHING : GPUCAP_ETHERNET);
}

/* In GPE, a flag says that the fourth byte names the protocol. */
GPUCAP_STEP(gpucap_step_vxlan)
{
    if (room < 8 || !(bytes[0] & 0x08))
        return 0;
    uint32_t protocol = walk->next == GPUCAP_VXLAN_GPE && (bytes[0] & 0x04) ? bytes[3] : 3;
    return gpucap_pass(walk, 8, gpucap_kind_of_next_protocol(protocol));
}

GPUCAP_STEP(gpucap_step_geneve)
{
    return room >= 8 && bytes[0] < 64 &&
           gpucap_pass(walk, 8 + bytes[0] * 4u, gpucap_kind_of_type(gpucap_read_16(bytes + 2)));
}

/* Version 1, with a user's packet. Each extension starts with its length, and ends by saying
 * whether another follows. */
GPUCAP_STEP(gpucap_step_gtp)
{
    if (room < 8 || bytes[0] >> 4 != 3 || bytes[1] != 0xff)
        return 0;
    uint32_t size = bytes[0] & 7 ? 12 : 8;
    while ((bytes[0] & 4) && size < room && bytes[size - 1]) {
        if (!bytes[size])
            return 0;
        size += bytes[size] * 4u;
    }
    return gpucap_pass_to_ip(walk, size);
}

/* Some BSDs have the version in the wrong half of the byte. */
GPUCAP_STEP(gpucap_step_etherip)
{
    return room >= 2 && (bytes[0] >> 4 == 3 || bytes[0] == 3) &&
           gpucap_pass(walk, 2, GPUCAP_ETHERNET);
}

/* Version 1 has no header, and version 2's may start with 0x40, but not as IPv4 does. */
GPUCAP_STEP(gpucap_step_wccp)
{
    return room && gpucap_pass_to_ip(walk, bytes[0] >= 0x45 && bytes[0] <= 0x4f ? 0 : 4);
}

/* After version 3's session may come a cookie of 4 or 8 bytes and a sublayer of 4. Only the two
 * ends know which. Session 0 is for control. */
GPUCAP_INLINE int gpucap_pass_l2tp_session(struct gpucap_walk *walk,
                                           OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t room,
                                           uint32_t at)
{
    uint32_t size = at + 4 <= room && gpucap_read_32(bytes + at)
                        ? gpucap_find_ethernet(bytes, room, at + 4, 4)
                        : 0;
    return size && gpucap_pass(walk, size, GPUCAP_ETHERNET);
}

/* A data message. In version 2, flags add a length, sequence numbers and an offset. */
GPUCAP_STEP(gpucap_step_l2tp)
{
    uint32_t version = room >= 6 && !(bytes[0] & 0x80) ? bytes[1] & 15 : 0;
    if (walk->next == GPUCAP_L2TP_IN_IP || version == 3)
        return gpucap_pass_l2tp_session(walk, bytes, room, walk->next == GPUCAP_L2TP ? 4 : 0);
    if (version != 2)
        return 0;
    uint32_t size = 6 + (bytes[0] & 0x40 ? 2 : 0) + (bytes[0] & 0x08 ? 4 : 0);
    if (bytes[0] & 0x02)
        size += size + 2 <= room ? 2 + gpucap_read_16(bytes + size) : 2;
    return gpucap_pass(walk, size, GPUCAP_PPP);
}

/* Not under DTLS, nor a keep-alive or a later fragment. A flag says that the frame is the radio's.
 */
GPUCAP_STEP(gpucap_step_capwap)
{
    if (room < 8 || bytes[0] || bytes[1] >> 3 < 2 || (bytes[3] & 0x08) ||
        ((bytes[3] & 0x80) && gpucap_read_16(bytes + 6) >> 3))
        return 0;
    return gpucap_pass(walk, (bytes[1] >> 3) * 4u,
                       bytes[2] & 1 ? GPUCAP_WLAN_IN_CAPWAP : GPUCAP_ETHERNET);
}

/* Of its tags, 0 is padding and 1 the last; the others have a length. */
GPUCAP_STEP(gpucap_step_tzsp)
{
    if (room < 5 || bytes[0] != 1 || bytes[1] > 1)
        return 0;
    uint32_t at = 4;
    while (at + 1 < room && bytes[at] != 1)
        at += bytes[at] ? 2u + bytes[at + 1] : 1;
    uint32_t held = gpucap_read_16(bytes + 2);
    return at < room && bytes[at] == 1 &&
           gpucap_pass(walk, at + 1,
                       held == 1     ? GPUCAP_ETHERNET
                       : held == 18  ? GPUCAP_WLAN
                       : held == 126 ? GPUCAP_RADIOTAP
                                     : GPUCAP_NOTHING);
}

/* An authentication and an origin may each come before IPv6. */
GPUCAP_STEP(gpucap_step_teredo)
{
    uint32_t size = room >= 4 && gpucap_read_16(bytes) == 1 ? 13u + bytes[2] + bytes[3] : 0;
    size += size + 2 <= room && !gpucap_read_16(bytes + size) ? 8 : 0;
    return gpucap_pass(walk, size, GPUCAP_IPV6);
}

#endif
