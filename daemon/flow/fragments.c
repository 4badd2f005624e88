#include "flow/fragments.h"

#include <netinet/in.h>

#include "base/clock.h"
#include "flow/device/describe.h"
#include "flow/except.h"
#include "flow/table.h"

/* As long as a receiver waits for the rest, by RFC 8200. */
#define DATAGRAM_NS (60 * SECOND)
/* Once it is whole, only a mirror's copies can still be its own. */
#define WHOLE_DATAGRAM_NS (10 * MS)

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

static uint32_t hash_of(const struct flow_key *name)
{
    return (flow_hash_of(name, flow_seed()) >> FLOW_HASH_FLAG_BITS) % DATAGRAMS;
}

static const struct datagram *numbered(const struct fragments *fragments, uint64_t number)
{
    return number && fragments->count - number < DATAGRAMS
               ? &fragments->datagrams[number % DATAGRAMS]
               : NULL;
}

/* NULL if it is not known. */
static const struct datagram *recall(const struct fragments *fragments, const struct flow_key *name,
                                     uint64_t now_ns)
{
    const struct datagram *datagram = numbered(fragments, fragments->newest[hash_of(name)]);
    while (datagram && !flow_key_equals(&datagram->name, name))
        datagram = numbered(fragments, datagram->earlier);
    if (!datagram)
        return NULL;
    bool is_whole = datagram->size && datagram->seen_bytes >= datagram->size;
    return now_ns <= datagram->time_ns + (is_whole ? WHOLE_DATAGRAM_NS : DATAGRAM_NS) ? datagram
                                                                                      : NULL;
}

static void note_part(struct datagram *datagram, struct fragment_part part)
{
    datagram->size = part.datagram_size ? part.datagram_size : datagram->size;
    datagram->seen_bytes += part.size;
}

static void remember(struct fragments *fragments, struct datagram datagram)
{
    uint64_t *newest = &fragments->newest[hash_of(&datagram.name)];
    const struct datagram *previous = numbered(fragments, *newest);
    datagram.earlier =
        previous && flow_key_equals(&previous->name, &datagram.name) ? previous->earlier : *newest;
    *newest = ++fragments->count;
    fragments->datagrams[*newest % DATAGRAMS] = datagram;
}

/* Of the datagrams that a packet is a part of, one at each IP layer. */
struct names {
    struct flow_key firsts[GPUCAP_MAX_HEADERS];
    unsigned first_count;
    struct fragment_part first_parts[GPUCAP_MAX_HEADERS];
    struct flow_key later;
    struct fragment_part later_part;
    bool has_later;
};

static void read_names(const struct block_view *view, uint32_t index, struct names *names)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_walk start = gpucap_walk_start(packet.data, packet.size, view->link_type);
    struct gpucap_walk walk = start;
    const uint8_t *ip = packet.data;
    names->first_count = 0;
    names->has_later = false;
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        const uint8_t *header = packet.data + walk.at;
        bool is_ipv6_fragment = walk.next == GPUCAP_EXTENSION && walk.protocol == 44;
        uint32_t kind = gpucap_step(&walk);
        if (!kind)
            break;
        ip = kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6 ? header : ip;
        if ((kind != GPUCAP_IPV4 && !is_ipv6_fragment) || walk.fragment == GPUCAP_WHOLE)
            continue;
        bool is_first = walk.fragment == GPUCAP_FIRST_FRAGMENT;
        names->has_later |= !is_first;
        uint32_t place = gpucap_read_16(header + (is_ipv6_fragment ? 2 : 6));
        uint32_t offset = is_ipv6_fragment ? place & ~7u : (place & 0x1fff) * 8;
        bool is_last = !(place & (is_ipv6_fragment ? 1 : 0x2000));
        uint32_t size = walk.ip_end - walk.at;
        *(is_first ? &names->first_parts[names->first_count] : &names->later_part) =
            (struct fragment_part){size, is_last ? offset + size : 0};
        struct flow_key *name = is_first ? &names->firsts[names->first_count++] : &names->later;
        *name =
            name_of(ip, is_ipv6_fragment ? gpucap_read_32(header + 4) : gpucap_read_16(header + 4));
        scope_apply(name, scope_of(start, (uint32_t)(ip - packet.data),
                                   view->shape->flow_request.wants, flow_seed()));
    }
}

/* Otherwise, as in ICMP, a later fragment shows all of its flow's key. */
static bool may_hide_ports(const struct gpucap_layers *layers)
{
    return layers->protocol == IPPROTO_SCTP ||
           gpucap_kind_of_protocol(layers->protocol, layers->ip_version);
}

bool fragments_take(struct fragments *fragments, const struct block_view *view,
                    const struct item *item, const struct history_ring *history,
                    struct history_link links[], struct fragment *fragment)
{
    struct names names;
    read_names(view, item->index, &names);
    const struct datagram *known =
        names.has_later ? recall(fragments, &names.later, item->clock_ns) : NULL;
    struct datagram datagram = {.key = view->metadata[item->index].key, .time_ns = item->clock_ns};
    *fragment = (struct fragment){0};
    if (known) {
        datagram.key = fragment->borrowed.key = known->key;
        datagram.plain_key = fragment->plain_key = known->plain_key;
        fragment->barred = known->epoch == view->plan->epoch ? known->barred : 0;
        struct datagram *own = &fragments->datagrams[known - fragments->datagrams];
        own->time_ns = MAX(own->time_ns, item->clock_ns);
        note_part(own, names.later_part);
    } else {
        struct packet packet = view_packet(view, item->index);
        struct gpucap_layers layers;
        gpucap_parse(packet.data, packet.size, view->link_type, &layers);
        if (layers.ip_count)
            flow_key_of(packet.data, &layers, &datagram.plain_key);
        if (names.has_later && view->plan->stateful && may_hide_ports(&layers))
            fragment->orphan =
                orphans_add(&fragments->orphans, &names.later, view, item, history, links);
        if (fragment->orphan)
            fragment->orphan->part = names.later_part;
    }
    for (unsigned i = 0; i < names.first_count; i++) {
        const struct orphan *others = fragment->adopted;
        struct datagram own = datagram;
        own.name = names.firsts[i];
        own.epoch = view->plan->epoch;
        own.barred = fragment->barred | except_barred(view, item->index, item->rules,
                                                      item->rules & ~view->plan->cutting);
        note_part(&own, names.first_parts[i]);
        if (!fragment->orphan)
            orphans_adopt(&fragments->orphans, &own.name, item->clock_ns, &fragment->adopted);
        for (const struct orphan *each = fragment->adopted; each != others; each = each->next)
            note_part(&own, each->part);
        remember(fragments, own);
    }
    return known;
}

bool fragments_peek(const struct fragments *fragments, const struct block_view *view,
                    uint32_t index, struct flow_key *key)
{
    struct names names;
    read_names(view, index, &names);
    const struct datagram *known = names.has_later ? recall(fragments, &names.later, 0) : NULL;
    if (known)
        *key = known->key;
    return known;
}
