#include "parse/ip_fragment.h"

#include <string.h>

/* IPv6 leaves the protocol out of a datagram's identity. */
struct flow_key datagram_name(const uint8_t *addresses, uint32_t size, uint8_t protocol,
                              uint32_t identification)
{
    struct flow_key name = {0};
    memcpy(name.words, addresses, 2 * (size_t)size);
    name.words[4] = identification | (uint64_t)(size == 4 ? protocol : 0) << KEY_PROTOCOL_SHIFT |
                    (uint64_t)size << KEY_VERSION_SHIFT;
    return name;
}

static struct flow_key name_of(const uint8_t *ip, uint32_t identification)
{
    uint32_t size;
    const uint8_t *addresses = gpucap_addresses(ip, &size);
    return datagram_name(addresses, size, ip[9], identification);
}

unsigned ip_fragments_of(const struct packet *packet, uint32_t link_type,
                         struct ip_fragment fragments[], unsigned most)
{
    struct gpucap_walk walk = gpucap_walk_start(packet->data, packet->size, link_type);
    uint32_t ip = 0;
    unsigned count = 0;
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS && count < most; depth++) {
        uint32_t at = walk.at;
        bool is_ipv6 = walk.next == GPUCAP_EXTENSION && walk.protocol == 44;
        uint32_t kind = gpucap_step(&walk);
        if (!kind)
            break;
        ip = kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6 ? at : ip;
        if ((kind != GPUCAP_IPV4 && !is_ipv6) || walk.fragment == GPUCAP_WHOLE)
            continue;
        const uint8_t *header = packet->data + at;
        uint32_t place = gpucap_read_16(header + (is_ipv6 ? 2 : 6));
        fragments[count++] =
            (struct ip_fragment){name_of(packet->data + ip, is_ipv6 ? gpucap_read_32(header + 4)
                                                                    : gpucap_read_16(header + 4)),
                                 ip,
                                 walk.at,
                                 walk.ip_end - walk.at,
                                 is_ipv6 ? place & ~7u : (place & 0x1fff) * 8,
                                 !(place & (is_ipv6 ? 1 : 0x2000))};
    }
    return count;
}

void fragment_tally_add(struct fragment_tally *tally, struct fragment_part part)
{
    uint64_t bit = part.is_last ? 0 : UINT64_C(1) << part.offset / MAX(part.size, 1) % 64;
    if (part.is_last ? tally->size : tally->seen_parts & bit)
        return;
    tally->size = part.is_last ? part.offset + part.size : tally->size;
    tally->seen_parts |= bit;
    tally->seen_bytes += part.size;
}
