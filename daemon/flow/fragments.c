#include "flow/fragments.h"

#include "base/clock.h"
#include "flow/device/marker.h"
#include "flow/table.h"

/* As long as a receiver waits for the rest, by RFC 8200. */
#define DATAGRAM_NS (60 * SECOND)

/* IPv6 leaves the protocol out of a datagram's identity. */
static struct flow_key name_of(const uint8_t *ip, uint32_t identification)
{
    struct flow_key name = {0};
    uint32_t size;
    const uint8_t *addresses = gpucap_addresses(ip, &size);
    memcpy(name.words, addresses, 2 * (size_t)size);
    name.words[4] = identification | (uint64_t)(size == 4 ? ip[9] : 0) << KEY_PROTOCOL_SHIFT |
                    (uint64_t)size << KEY_VERSION_SHIFT;
    return name;
}

static uint64_t *newest_like(struct fragments *fragments, const struct flow_key *name)
{
    return &fragments->newest[(flow_tag_of(name, flow_seed()) >> TAG_FLAG_BITS) % DATAGRAMS];
}

static const struct datagram *numbered(const struct fragments *fragments, uint64_t number)
{
    return number && fragments->count - number < DATAGRAMS
               ? &fragments->datagrams[number % DATAGRAMS]
               : NULL;
}

static bool recall(struct fragments *fragments, const struct flow_key *name, uint64_t now_ns,
                   struct flow_key *key)
{
    const struct datagram *datagram = numbered(fragments, *newest_like(fragments, name));
    while (datagram && !flow_key_equals(&datagram->name, name))
        datagram = numbered(fragments, datagram->earlier);
    if (!datagram || now_ns > datagram->time_ns + DATAGRAM_NS)
        return false;
    *key = datagram->key;
    return true;
}

static void remember(struct fragments *fragments, struct datagram datagram)
{
    uint64_t *newest = newest_like(fragments, &datagram.name);
    const struct datagram *previous = numbered(fragments, *newest);
    datagram.earlier =
        previous && flow_key_equals(&previous->name, &datagram.name) ? previous->earlier : *newest;
    *newest = ++fragments->count;
    fragments->datagrams[*newest % DATAGRAMS] = datagram;
}

bool fragments_take(struct fragments *fragments, const struct span *span, const struct item *item,
                    struct flow_key *key)
{
    struct packet packet = span_packet(span, item->index);
    struct gpucap_walk walk = gpucap_walk_start(packet.data, packet.size, span->link_type);
    struct flow_key firsts[GPUCAP_MAX_HEADERS];
    unsigned first_count = 0;
    bool is_known = false;
    const uint8_t *ip = packet.data;
    *key = span->marks[item->index].key;
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        const uint8_t *header = packet.data + walk.at;
        bool is_ipv6_fragment = walk.next == GPUCAP_EXTENSION && walk.protocol == 44;
        uint32_t kind = gpucap_step(&walk);
        if (!kind)
            break;
        ip = kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6 ? header : ip;
        if ((kind != GPUCAP_IPV4 && !is_ipv6_fragment) || walk.fragment == GPUCAP_WHOLE)
            continue;
        struct flow_key name =
            name_of(ip, is_ipv6_fragment ? gpucap_read_32(header + 4) : gpucap_read_16(header + 4));
        if (walk.fragment == GPUCAP_FIRST_FRAGMENT)
            firsts[first_count++] = name;
        else
            is_known = recall(fragments, &name, item->clock_ns, key);
    }
    for (unsigned i = 0; i < first_count; i++)
        remember(fragments, (struct datagram){firsts[i], *key, item->clock_ns, 0});
    return is_known;
}
