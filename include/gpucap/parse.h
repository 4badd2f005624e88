/* Finds a packet's IP layers and its payload, under any tags and tunnels. The rules' own lists use
 * it too, so a filter sees what they see. */
#ifndef GPUCAP_PARSE_H
#define GPUCAP_PARSE_H

#include <gpucap/headers.h>

/* What lies deeper than either limit is payload. */
#define GPUCAP_MAX_HEADERS 32
#define GPUCAP_MAX_IP_LAYERS 8

/* Places are offsets from the packet's first byte. Every header that is named here is whole. */
struct gpucap_layers {
    uint32_t ip_count;
    uint32_t ip[GPUCAP_MAX_IP_LAYERS]; /* outermost first */

    /* Of the innermost IP packet; all 0 if there is none. */
    uint32_t ip_version;
    uint32_t ip_length; /* by its header; more than is there if it was cut or fragmented */
    uint32_t protocol;  /* after any extension headers */
    uint32_t fragment;  /* GPUCAP_WHOLE, GPUCAP_FIRST_FRAGMENT or GPUCAP_LATER_FRAGMENT */
    uint32_t transport; /* its TCP or UDP header, or 0 */
    uint32_t source_port;
    uint32_t destination_port;

    uint32_t payload;
    uint32_t payload_size;

    uint32_t ether_type; /* the last that was read, or IEEE 802.3's length; or 0 */
};

GPUCAP_INLINE void gpucap_parse(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size,
                                uint32_t link_type, struct gpucap_layers *layers)
{
    struct gpucap_walk walk = gpucap_walk_start(packet, size, link_type);
    layers->ip_count = layers->ip_length = layers->transport = layers->payload = 0;
    layers->payload_size = size;
    GPUCAP_NO_UNROLL
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        uint32_t start = walk.at;
        int is_ip = walk.next == GPUCAP_IPV4 || walk.next == GPUCAP_IPV6;
        int is_transport = walk.next == GPUCAP_TCP || walk.next == GPUCAP_UDP;
        if ((is_ip && layers->ip_count == GPUCAP_MAX_IP_LAYERS) || !gpucap_step(&walk))
            break;
        if (is_ip) {
            layers->ip[layers->ip_count++] = start;
            layers->ip_length = walk.ip_end - start;
            layers->transport = 0;
        }
        /* Any UDP packet may happen to use a tunnel's port. Only an IP header proves a tunnel. */
        if (layers->transport)
            continue;
        layers->transport = is_transport ? start : 0;
        layers->payload = walk.at;
        layers->payload_size = walk.end - walk.at;
    }
    layers->ether_type = walk.type;
    layers->ip_version = walk.ip_version;
    layers->protocol = walk.protocol;
    layers->fragment = walk.fragment;
    layers->source_port = layers->transport ? gpucap_read_16(packet + layers->transport) : 0;
    layers->destination_port =
        layers->transport ? gpucap_read_16(packet + layers->transport + 2) : 0;
}

/* Where the TCP or UDP header starts, if it has `needed` bytes; otherwise 0. Unlike `transport`, it
 * also finds a header that is malformed, or that a snaplen or a fragment's end has cut. */
GPUCAP_INLINE uint32_t gpucap_transport_start(const struct gpucap_layers *layers, uint32_t needed)
{
    uint32_t start = layers->transport ? layers->transport : layers->payload;
    int has_header = (layers->protocol == 6 || layers->protocol == 17) &&
                     layers->fragment != GPUCAP_LATER_FRAGMENT;
    return has_header && start + needed <= layers->payload + layers->payload_size ? start : 0;
}

/* The start of the first header that was guessed and may be something else, or `size`. */
GPUCAP_INLINE uint32_t gpucap_first_doubt(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size,
                                          uint32_t wire_length, uint32_t link_type)
{
    struct gpucap_walk walk = gpucap_walk_start(packet, size, link_type);
    uint32_t kind = GPUCAP_NOTHING;
    uint32_t unproved = size; /* a control word that no IP has followed yet */
    GPUCAP_NO_UNROLL
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        uint32_t start = walk.at;
        OPEN_NET_GLOBAL const uint8_t *bytes = packet + start;
        uint32_t wire_room = (walk.ip_version ? walk.ip_end : wire_length) - start;
        int is_guess = kind == GPUCAP_MPLS || kind == GPUCAP_TEREDO;
        kind = gpucap_step(&walk);
        if (kind == GPUCAP_NOTHING)
            break;
        int is_ip = kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6;
        int is_doubtful = is_ip ? !gpucap_read_16(bytes + (kind == GPUCAP_IPV4 ? 2 : 4)) ||
                                      !gpucap_fits_as_ip(bytes, wire_room)
                                : kind == GPUCAP_ETHERNET && gpucap_fits_as_ip(bytes, wire_room);
        if (is_guess && is_doubtful)
            return start < unproved ? start : unproved;
        if (is_ip)
            unproved = size;
        if (kind == GPUCAP_CONTROL_WORD && start < unproved &&
            !gpucap_looks_like_ethernet(bytes + 4, walk.end - walk.at))
            unproved = start;
    }
    return unproved;
}

/* MPLS does not say what it carries, and any datagram may have Teredo's port, so the parser may
 * take a payload for headers. This returns `size`, or else the start of the first doubtful guess:
 * IP whose length does not fit the wire's, Ethernet that would also fit as IP, or a control word
 * that leads to neither IP nor ARP. A filter that must not give away a payload parses only so much.
 */
GPUCAP_INLINE uint32_t gpucap_trusted_size(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size,
                                           uint32_t wire_length, uint32_t link_type)
{
    /* With fewer bytes to go by, an earlier guess can change. */
    uint32_t before;
    GPUCAP_NO_UNROLL
    do {
        before = size;
        size = gpucap_first_doubt(packet, size, wire_length, link_type);
    } while (size < before);
    return size;
}

/* The source address of the IP header at `ip`. The destination follows it, and each has `*size`
 * bytes. */
GPUCAP_INLINE OPEN_NET_GLOBAL const uint8_t *gpucap_addresses(OPEN_NET_GLOBAL const uint8_t *ip,
                                                              uint32_t *size)
{
    *size = ip[0] >> 4 == 4 ? 4 : 16;
    return ip + (*size == 4 ? 12 : 8);
}

#endif
