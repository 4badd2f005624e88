/* A walk over a packet's headers, and what its steps share. <gpucap/headers.h> includes this. */
#ifndef GPUCAP_WALK_H
#define GPUCAP_WALK_H

#include <gpucap/kinds.h>

struct gpucap_walk {
    OPEN_NET_GLOBAL const uint8_t *packet;
    uint32_t at;     /* where the next header starts */
    uint32_t end;    /* of what was captured of the innermost thing that has a length */
    uint32_t next;   /* the next header's gpucap_kind */
    uint32_t type;   /* the latest Ethernet type */
    uint32_t ip_end; /* of the latest IP packet by its own length, captured or not */
    uint32_t ip_version;
    uint32_t protocol; /* the latest IP protocol number */
    uint32_t fragment; /* GPUCAP_WHOLE or one of the two after it */
};

#define GPUCAP_WHOLE 0
#define GPUCAP_FIRST_FRAGMENT 1
#define GPUCAP_LATER_FRAGMENT 2

GPUCAP_INLINE uint32_t gpucap_read_16(OPEN_NET_GLOBAL const uint8_t *at)
{
    return (uint32_t)at[0] << 8 | at[1];
}

GPUCAP_INLINE uint32_t gpucap_read_32(OPEN_NET_GLOBAL const uint8_t *at)
{
    return gpucap_read_16(at) << 16 | gpucap_read_16(at + 2);
}

GPUCAP_INLINE uint32_t gpucap_read_little_16(OPEN_NET_GLOBAL const uint8_t *at)
{
    return (uint32_t)at[1] << 8 | at[0];
}

GPUCAP_INLINE uint32_t gpucap_read_little_32(OPEN_NET_GLOBAL const uint8_t *at)
{
    return gpucap_read_little_16(at + 2) << 16 | gpucap_read_little_16(at);
}

/* The step over one kind of header gets the header's bytes and how many remain. */
#define GPUCAP_STEP(name)                                                                          \
    GPUCAP_INLINE int name(struct gpucap_walk *walk,                                               \
                           GPUCAP_MAYBE_UNUSED OPEN_NET_GLOBAL const uint8_t *bytes,               \
                           uint32_t room)

GPUCAP_INLINE int gpucap_pass(struct gpucap_walk *walk, uint32_t size, uint32_t next)
{
    if (size > walk->end - walk->at)
        return 0;
    walk->at += size;
    walk->next = next;
    return 1;
}

/* For a header that does not say which version of IP follows it. */
GPUCAP_INLINE int gpucap_pass_to_ip(struct gpucap_walk *walk, uint32_t size)
{
    int ipv6 = size < walk->end - walk->at && walk->packet[walk->at + size] >> 4 == 6;
    return gpucap_pass(walk, size, ipv6 ? GPUCAP_IPV6 : GPUCAP_IPV4);
}

/* For a header with an Ethernet type in it. With `may_be_length`, a small one is IEEE 802.3's. */
GPUCAP_INLINE int gpucap_pass_typed(struct gpucap_walk *walk, uint32_t size, uint32_t type_at,
                                    int may_be_length)
{
    if (size > walk->end - walk->at)
        return 0;
    walk->type = gpucap_read_16(walk->packet + walk->at + type_at);
    gpucap_pass(walk, size, gpucap_kind_of_type(walk->type));
    if (may_be_length && walk->type && walk->type <= 1500) {
        walk->next = GPUCAP_SNAP;
        walk->end = walk->type < walk->end - walk->at ? walk->at + walk->type : walk->end;
    }
    return 1;
}

/* For a header that gives a link type. */
GPUCAP_INLINE int gpucap_pass_to_link(struct gpucap_walk *walk, uint32_t size, uint32_t link_type)
{
    uint32_t kind = gpucap_kind_of_link(link_type);
    return kind == GPUCAP_IPV4 ? gpucap_pass_to_ip(walk, size) : gpucap_pass(walk, size, kind);
}

#endif
