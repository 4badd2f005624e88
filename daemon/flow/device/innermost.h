/* Device code, which the host compiles too: finds what a frame carries under all its tags and
 * tunnels. A fragment holds only a part of its tunnel's packet, so it counts as the innermost. */
#ifndef GPUCAP_DEVICE_INNERMOST_H
#define GPUCAP_DEVICE_INNERMOST_H

#include <gpucap/parse.h>

#define TYPE_IPV4 0x0800u
#define TYPE_ARP 0x0806u
#define TYPE_IPV6 0x86ddu
#define VXLAN_HEADER_BYTES 8

/* With no header that the parser knows, it is the whole frame and `start` is 0. */
struct innermost {
    uint32_t macs;      /* the last Ethernet header before it */
    uint32_t type;      /* its EtherType, or IEEE 802.3's length */
    uint32_t start;     /* of its IP header, or of what follows that type */
    uint32_t end;       /* of what was captured of it, by its own length if it has one */
    uint32_t frame_end; /* by the length of its tunnel, or under MACsec by its own; or ~0 */
    uint32_t is_ip;
};

/* Whether its last two bytes say what follows. */
GPUCAP_INLINE int kind_is_tag(uint32_t kind)
{
    return kind == GPUCAP_VLAN || kind == GPUCAP_VN_TAG || kind == GPUCAP_E_TAG ||
           kind == GPUCAP_ARISTA_STAMP || kind == GPUCAP_CISCO_STAMP || kind == GPUCAP_TRUSTSEC ||
           kind == GPUCAP_MACSEC;
}

/* Any datagram may happen to have a tunnel's port, and some headers have few bits to check. */
GPUCAP_INLINE int is_surely_ethernet(uint32_t before, OPEN_NET_GLOBAL const uint8_t *frame,
                                     uint32_t room)
{
    int is_vxlan = before == GPUCAP_VXLAN || before == GPUCAP_VXLAN_GPE;
    if (is_vxlan && !(gpucap_read_32(frame - VXLAN_HEADER_BYTES) & 0xf3ffff00u) && !frame[-1])
        return 1;
    return !(is_vxlan || before == GPUCAP_CAPWAP || before == GPUCAP_CONTROL_WORD) ||
           gpucap_looks_like_ethernet(frame, room);
}

GPUCAP_INLINE struct innermost innermost_of(struct gpucap_walk walk)
{
    struct innermost found = {0, 0, 0, walk.end, ~0u, 0};
    uint32_t macs = 0;
    uint32_t frame_end = ~0u;
    uint32_t kind = GPUCAP_NOTHING;
    int is_in_frame = 0;
    int has_trailer = 0;
    GPUCAP_NO_UNROLL
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS && walk.fragment == GPUCAP_WHOLE; depth++) {
        uint32_t before = kind;
        uint32_t start = walk.at;
        uint32_t room = walk.end - start;
        OPEN_NET_GLOBAL const uint8_t *header = walk.packet + start;
        kind = gpucap_step(&walk);
        if (!kind || (before == GPUCAP_TEREDO && !gpucap_fits_as_ip(header, frame_end - start)))
            break;
        if (kind == GPUCAP_ETHERNET)
            macs = start;
        has_trailer |= kind == GPUCAP_MACSEC;
        is_in_frame = kind == GPUCAP_ETHERNET ? is_surely_ethernet(before, header, room)
                                              : is_in_frame && kind_is_tag(kind);
        int is_ip = kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6;
        if (!is_ip && !is_in_frame)
            continue;
        found.macs = macs;
        found.type = !is_ip ? walk.type : kind == GPUCAP_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
        found.start = is_ip ? start : walk.at;
        found.end = walk.end;
        found.frame_end = frame_end;
        found.is_ip = is_ip;
        if (is_ip && gpucap_read_16(header + (kind == GPUCAP_IPV4 ? 2 : 4)) &&
            walk.ip_end < frame_end)
            frame_end = walk.ip_end;
        if (has_trailer)
            found.frame_end = frame_end;
    }
    return found;
}

#endif
