/* Device code, which the host compiles too: picks out the packets in which a host name may begin
 * that domains_find cannot read. The daemon's name finder takes those, and the later segments of
 * their streams. */
#ifndef GPUCAP_DEVICE_NAME_HASH_H
#define GPUCAP_DEVICE_NAME_HASH_H

#include "flow/device/describe.h"
#include "lists/device/dns.h"
#include "lists/device/hello.h"
#include "lists/device/http.h"

#define DTLS_RECORD_HEADER_BYTES 13
#define DTLS_MESSAGE_HEADER_BYTES 12

/* A record of the first epoch that starts with a fragment of a ClientHello. */
GPUCAP_INLINE int dtls_is_hello(OPEN_NET_GLOBAL const uint8_t *record, uint32_t size)
{
    return size > DTLS_RECORD_HEADER_BYTES + DTLS_MESSAGE_HEADER_BYTES &&
           record[0] == TLS_HANDSHAKE && record[1] == 0xfe && !gpucap_read_16(record + 3) &&
           record[DTLS_RECORD_HEADER_BYTES] == TLS_CLIENT_HELLO;
}

/* A second hello may follow the first, or a ChangeCipherSpec. */
GPUCAP_INLINE int tls_needs_reading(OPEN_NET_GLOBAL const uint8_t *payload, uint32_t size,
                                    uint32_t kinds)
{
    struct name name;
    uint32_t skipped = size > 6 && tls_may_start(payload, size, TLS_CHANGE_CIPHER_SPEC) ? 6 : 0;
    int found = tls_name(payload + skipped, size - skipped, &name);
    uint32_t type = size > skipped + TLS_RECORD_HEADER_BYTES &&
                            tls_may_start(payload + skipped, size - skipped, TLS_HANDSHAKE)
                        ? payload[skipped + TLS_RECORD_HEADER_BYTES]
                        : 0;
    if (type == TLS_CLIENT_HELLO ? (kinds & (1u << ENTRY_JA3 | 1u << ENTRY_JA4)) != 0
                                 : tls_is_read(type, kinds))
        return 1;
    if (found != HELLO_NAMED || skipped)
        return found == HELLO_UNFINISHED || found == HELLO_NAMED;
    uint32_t end = TLS_RECORD_HEADER_BYTES + gpucap_read_16(payload + 3);
    return end < size && (tls_may_start(payload + end, size - end, TLS_HANDSHAKE) ||
                          tls_may_start(payload + end, size - end, TLS_CHANGE_CIPHER_SPEC));
}

/* All but a whole GET for a path, with no other request after it, unless URLs are listed. */
GPUCAP_INLINE int http_needs_reading(OPEN_NET_GLOBAL const uint8_t *payload, uint32_t size,
                                     uint32_t kinds)
{
    if (!http_may_start(payload, size))
        return 0;
    uint32_t at = http_request_line(payload, size);
    uint32_t start = size >= 4 ? gpucap_read_32(payload) : 0;
    /* "PRI " and "PROX" */
    if (!at)
        return start == 0x50524920 || start == 0x50524f58 || !http_next_line(payload, size, 0);
    if (payload[http_method_size(payload, size) + 1] != '/' || kinds >> ENTRY_URL & 1)
        return 1;
    while (at && at < size && !http_is_line_end(payload[at]))
        at = http_next_line(payload, size, at);
    at = at ? http_next_line(payload, size, at) : 0;
    /* "GET " has no body. */
    return !at || start != 0x47455420 || (at < size && http_may_start(payload + at, size - at));
}

/* A binary PROXY header; a SOCKS 5 greeting, or a request with a name; or a SOCKS 4a request. */
GPUCAP_INLINE int proxy_needs_reading(OPEN_NET_GLOBAL const uint8_t *payload, uint32_t size)
{
    if (size < 3)
        return 0;
    uint32_t greeting = payload[0] == 5 && payload[1] < 16 ? 2u + payload[1] : 0;
    if (greeting && (size == greeting || (size > greeting && payload[greeting] == 5)))
        return 1;
    uint32_t start = size > 4 ? gpucap_read_32(payload) : 0;
    return (start == 0x0d0a0d0a && !payload[4]) || start == 0x05010003 ||
           (start >> 16 == 0x0401 && size >= 8 && gpucap_read_32(payload + 4) < 256);
}

/* A SYN-ACK says where the client starts too. Only in DNS does the server's side matter more. */
GPUCAP_INLINE int stands_for_syn(const struct gpucap_layers *layers, uint32_t flags)
{
    return (flags & METADATA_SYN) && (flags & METADATA_ACK) && !has_dns_port(layers);
}

GPUCAP_INLINE int has_readable_payload(OPEN_NET_GLOBAL const uint8_t *packet,
                                       const struct gpucap_layers *layers)
{
    OPEN_NET_GLOBAL const uint8_t *payload = packet + layers->payload;
    uint32_t size = layers->transport ? layers->payload_size : 0;
    return layers->protocol == 6 ? size != 0
                                 : quic_is_initial(payload, size) || dtls_is_hello(payload, size);
}

/* Whether the name finder could complete a name at this packet. */
GPUCAP_INLINE int name_may_end_in(OPEN_NET_GLOBAL const uint8_t *packet,
                                  const struct gpucap_layers *layers)
{
    return has_readable_payload(packet, layers) || may_be_fragment(packet, layers);
}

/* `flags` are those of the packet's flow metadata, and `kinds` the flow request's. */
GPUCAP_INLINE uint32_t name_hash_of(OPEN_NET_GLOBAL const uint8_t *packet,
                                    const struct gpucap_layers *layers, uint32_t flow_hash,
                                    uint32_t flags, uint32_t kinds)
{
    OPEN_NET_GLOBAL const uint8_t *payload = packet + layers->payload;
    uint32_t size = layers->payload_size;
    uint32_t fragment = flow_hash & FLOW_HASH_FRAGMENT ? NAME_HASH_FRAGMENT : 0;
    uint32_t hash = flow_hash >> NAME_HASH_FLAG_BITS << NAME_HASH_FLAG_BITS | fragment |
                    (flags & METADATA_REVERSED ? NAME_HASH_REVERSED : 0) | NAME_HASH_VALID;
    /* Only from a handshake can the finder tell that a segment has overtaken the first. */
    if (flags & METADATA_SYN)
        return (hash ^ (stands_for_syn(layers, flags) ? NAME_HASH_REVERSED : 0)) | NAME_HASH_OPENS;
    if (!has_readable_payload(packet, layers))
        return flags & (METADATA_FIN | METADATA_RST) ? hash : fragment;
    return layers->protocol != 6 || has_dns_port(layers) ||
                   tls_needs_reading(payload, size, kinds) ||
                   http_needs_reading(payload, size, kinds) || proxy_needs_reading(payload, size)
               ? hash | NAME_HASH_OPENS
               : hash;
}

#endif
