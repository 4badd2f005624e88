/* Device code, which the host compiles too: makes a packet's flow hash and flow metadata. */
#ifndef GPUCAP_DEVICE_DESCRIBE_H
#define GPUCAP_DEVICE_DESCRIBE_H

#include "block/flow_metadata.h"
#include "flow/device/handshake.h"
#include "flow/device/scope.h"
#include "lists/device/trie.h"

GPUCAP_INLINE uint64_t read_64(OPEN_NET_GLOBAL const uint8_t *at)
{
    return (uint64_t)gpucap_read_32(at) << 32 | gpucap_read_32(at + 4);
}

/* Returns whether the packet is from the key's second end. SCTP, and a header that a snaplen has
 * cut, have their ports at the start of what the parser calls the payload. */
GPUCAP_INLINE int flow_key_of(OPEN_NET_GLOBAL const uint8_t *packet,
                              const struct gpucap_layers *layers, struct flow_key *key)
{
    uint32_t size;
    OPEN_NET_GLOBAL const uint8_t *addresses =
        gpucap_addresses(packet + layers->ip[layers->ip_count - 1], &size);
    uint64_t from = size == 4 ? gpucap_read_32(addresses) : read_64(addresses);
    uint64_t to = size == 4 ? gpucap_read_32(addresses + 4) : read_64(addresses + 16);
    uint64_t from_rest = size == 4 ? 0 : read_64(addresses + 8);
    uint64_t to_rest = size == 4 ? 0 : read_64(addresses + 24);

    uint32_t protocol = layers->protocol;
    int has_ports = layers->transport ||
                    ((protocol == 6 || protocol == 17 || protocol == 132) &&
                     layers->fragment != GPUCAP_LATER_FRAGMENT && layers->payload_size >= 4);
    uint32_t ports =
        has_ports
            ? gpucap_read_32(packet + (layers->transport ? layers->transport : layers->payload))
            : 0;
    int reversed = from != to             ? from > to
                   : from_rest != to_rest ? from_rest > to_rest
                                          : ports >> 16 > (ports & 0xffff);
    key->words[0] = reversed ? to : from;
    key->words[1] = reversed ? to_rest : from_rest;
    key->words[2] = reversed ? from : to;
    key->words[3] = reversed ? from_rest : to_rest;
    key->words[4] =
        (reversed ? ports << 16 | ports >> 16 : ports) | (uint64_t)protocol << KEY_PROTOCOL_SHIFT |
        (uint64_t)layers->ip_version << KEY_VERSION_SHIFT | (has_ports ? KEY_HAS_PORTS : 0);
    return reversed;
}

GPUCAP_INLINE uint32_t flow_hash_of(const struct flow_key *key, uint64_t seed)
{
    uint64_t hash = seed;
    GPUCAP_UNROLL
    for (int i = 0; i < KEY_WORDS; i++)
        hash = table_hash(hash ^ key->words[i]);
    return (uint32_t)(hash >> 32) << FLOW_HASH_FLAG_BITS | FLOW_HASH_VALID;
}

/* The parser tells only of the innermost layer. An outer IPv6 one needs an extension header. */
GPUCAP_INLINE int may_be_fragment(OPEN_NET_GLOBAL const uint8_t *packet,
                                  const struct gpucap_layers *layers)
{
    int may = layers->fragment != GPUCAP_WHOLE;
    for (uint32_t i = 0; i + 1 < layers->ip_count; i++) {
        OPEN_NET_GLOBAL const uint8_t *ip = packet + layers->ip[i];
        may |= ip[0] >> 4 == 4 ? ip[6] >> 5 & 1
                               : gpucap_kind_of_protocol(ip[6], 6) == GPUCAP_EXTENSION;
    }
    return may;
}

/* As flow_key_of, with the scope that the request asks for. `start` is a walk from the packet's
 * first byte. */
GPUCAP_INLINE int flow_scoped_key_of(struct gpucap_walk start, const struct gpucap_layers *layers,
                                     struct flow_request flow_request, struct flow_key *key)
{
    int reversed = flow_key_of(start.packet, layers, key);
    scope_apply(key, scope_of(start, layers->ip[layers->ip_count - 1], flow_request.wants,
                              flow_request.seed));
    return reversed;
}

/* Returns the flow hash. The flags about strings are left to the caller, which has the lists. */
GPUCAP_INLINE uint32_t flow_describe_packet(struct gpucap_walk start,
                                            const struct gpucap_layers *layers,
                                            struct flow_request flow_request,
                                            struct flow_metadata *metadata)
{
    OPEN_NET_GLOBAL const uint8_t *packet = start.packet;
    metadata->flags = 0;
    if (!layers->ip_count)
        return 0;
    if (flow_scoped_key_of(start, layers, flow_request, &metadata->key))
        metadata->flags = METADATA_REVERSED;
    metadata->sequence = 0;
    metadata->head = metadata->tail = 0;
    uint32_t flow_hash = flow_hash_of(&metadata->key, flow_request.seed) |
                         (may_be_fragment(packet, layers) ? FLOW_HASH_FRAGMENT : 0);
    OPEN_NET_GLOBAL const uint8_t *payload = packet + layers->payload;
    uint32_t size = layers->payload_size;
    if ((flow_request.wants & FLOW_REQUEST_CIPHERS) && layers->transport) {
        int greets = layers->protocol == 6
                         ? tls_is_hello(payload, size) || ssh_is_banner(payload, size)
                         : quic_is_known(payload, size);
        metadata->flags |= greets ? METADATA_GREETS : 0;
        metadata->sequence = size >= 4 ? gpucap_read_32(payload) : 0;
        flow_hash |= greets ? FLOW_HASH_WATCHED : 0;
    }
    if (!layers->transport || layers->protocol != 6)
        return flow_hash;

    metadata->sequence = gpucap_read_32(packet + layers->transport + 4);
    metadata->flags |=
        (packet[layers->transport + 13] & METADATA_TCP_FLAGS) | size << METADATA_SIZE_SHIFT;
    if (!(flow_request.wants & FLOW_REQUEST_SPLIT_STRINGS))
        return flow_hash;
    for (uint32_t i = 0; i < EDGE_BYTES && i < size; i++) {
        metadata->head |= (uint64_t)payload[i] << 8 * i;
        metadata->tail |= (uint64_t)payload[size - 1 - i] << (56 - 8 * i);
    }
    return flow_hash | (size || (metadata->flags & METADATA_SYN) ? FLOW_HASH_WATCHED : 0);
}

/* The flags about one list of strings, for a packet that has been described. */
GPUCAP_INLINE uint32_t flow_find_prefixes(OPEN_NET_GLOBAL const struct table *table,
                                          OPEN_NET_GLOBAL const uint8_t *packet,
                                          const struct gpucap_layers *layers, uint64_t head,
                                          uint64_t tail)
{
    uint32_t size = layers->payload_size;
    struct payload payload = {packet, layers->payload, layers->payload + size, 0};
    if (!layers->ip_count || !layers->transport || layers->protocol != 6 || !size)
        return 0;
    /* A prefix may have begun before so short a payload. */
    int may_start = size < EDGE_BYTES || tail_may_start_prefix(table, tail);
    return (head_may_end_prefix(table, head) ? METADATA_ENDS_PREFIX : 0) |
           (may_start ? METADATA_STARTS_PREFIX : 0) |
           (text_ends_open(table, packet + payload.start, size) ? METADATA_OPEN : 0) |
           (trie_state_after(table, payload) ? METADATA_OPEN_LONG : 0);
}

#endif
