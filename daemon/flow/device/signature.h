/* Device code, which the host compiles too: makes a packet's signature. */
#ifndef GPUCAP_DEVICE_SIGNATURE_H
#define GPUCAP_DEVICE_SIGNATURE_H

#include "flow/device/describe.h"
#include "flow/device/innermost.h"

/* A change to it, or to the hash of a key, would move every flow of every group. */
#define BALANCE_SEED 0x6770756361702e31ul
#define ARP_HEADER_BYTES 8

/* In an IP header's first two words, as little-endian numbers. */
#define IPV4_TTL_AND_CHECKSUM 0xffff00fful
#define IPV6_HOP_LIMIT (0xfful << 56)

GPUCAP_INLINE uint32_t balance_hash_of(const struct flow_key *key)
{
    return flow_hash_of(key, BALANCE_SEED);
}

/* Only one copy may have been padded. */
GPUCAP_INLINE uint32_t end_before_padding(OPEN_NET_GLOBAL const uint8_t *packet,
                                          struct innermost found)
{
    uint32_t end = found.end;
    if (found.type == TYPE_ARP && found.start + ARP_HEADER_BYTES <= end) {
        uint32_t size = ARP_HEADER_BYTES + 2u * (packet[found.start + 4] + packet[found.start + 5]);
        end = found.start + size < end ? found.start + size : end;
    }
    while (end > found.start && !packet[end - 1])
        end--;
    return end;
}

/* Zeros stand for what lies from `end` on. */
GPUCAP_INLINE uint64_t window_before(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t at,
                                     uint32_t end)
{
    return at >= end       ? 0
           : end - at >= 8 ? window_at(packet, at)
                           : anchor_cut(window_at(packet, at), end - at);
}

/* The two halves of its state feed each other, so different packets collide by all 96 bits only. */
GPUCAP_INLINE void digest_packet(struct gpucap_walk start, struct innermost found,
                                 struct flow_request flow_request, struct signature *signature)
{
    uint32_t end = found.is_ip ? found.end : end_before_padding(start.packet, found);
    uint64_t one =
        table_hash(flow_request.seed ^ ((uint64_t)found.type << 32 | (end - found.start)));
    uint64_t other = table_hash(
        ~flow_request.seed ^ scope_of(start, found.start, flow_request.wants, flow_request.seed));
    uint64_t first_mask = found.is_ip && found.type == TYPE_IPV6 ? ~IPV6_HOP_LIMIT : ~0ul;
    uint64_t second_mask = found.is_ip && found.type == TYPE_IPV4 ? ~IPV4_TTL_AND_CHECKSUM : ~0ul;
    for (uint32_t at = found.start; at < end; at += 16) {
        one = table_hash(one ^ (window_before(start.packet, at, end) & first_mask));
        other = table_hash(other ^ (window_before(start.packet, at + 8, end) & second_mask));
        one += other;
        other ^= one << 29 | one >> 35;
        first_mask = second_mask = ~0ul;
    }
    signature->digest[0] = (uint32_t)one;
    signature->digest[1] = (uint32_t)(one >> 32);
    signature->digest[2] = (uint32_t)(table_hash(other) >> 32);
}

GPUCAP_INLINE uint32_t inner_frame_of(struct innermost found, uint32_t size)
{
    return found.start >= INNER_FRAME_IS_IP || (found.frame_end != ~0u && found.frame_end != size)
               ? 0
               : found.start | (found.is_ip ? INNER_FRAME_IS_IP : 0) |
                     found.macs << INNER_FRAME_MACS_SHIFT;
}

GPUCAP_INLINE struct signature signature_of(struct gpucap_walk start,
                                            const struct gpucap_layers *layers,
                                            struct flow_request flow_request)
{
    struct innermost found = innermost_of(start);
    struct signature signature = {{0, 0, 0}, 0, inner_frame_of(found, start.end)};
    if (flow_request.wants & FLOW_REQUEST_DIGESTS)
        digest_packet(start, found, flow_request, &signature);
    /* A tunnel's addresses and ports say nothing of a frame such as ARP inside it. */
    if ((flow_request.wants & FLOW_REQUEST_BALANCE) && found.is_ip && layers->ip_count) {
        struct flow_key key;
        flow_key_of(start.packet, layers, &key);
        signature.balance_hash =
            balance_hash_of(&key) | (may_be_fragment(start.packet, layers) ? BALANCE_FRAGMENT : 0);
    }
    return signature;
}

#endif
