#include "flow/fragments.h"

#include <netinet/in.h>

#include "base/clock.h"
#include "flow/device/describe.h"
#include "flow/except.h"
#include "flow/ip_fragment.h"
#include "flow/table.h"

/* As long as a receiver waits for the rest, by RFC 8200. */
#define DATAGRAM_NS (60 * SECOND)
/* Once it is whole, only a mirror's copies can still be its own. */
#define WHOLE_DATAGRAM_NS (10 * MS)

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

static struct fragment_part part_of(const struct ip_fragment *layer)
{
    return (struct fragment_part){layer->size, layer->is_last ? layer->offset + layer->size : 0};
}

/* Returns the layer at which it is a later fragment, or NULL, and counts those at which it is a
 * first. */
static const struct ip_fragment *read_layers(const struct block_view *view, uint32_t index,
                                             struct ip_fragment layers[GPUCAP_MAX_HEADERS],
                                             unsigned *first_count)
{
    *first_count =
        ip_fragments_read(view, index, view->shape->flow_request.wants, layers, GPUCAP_MAX_HEADERS);
    return *first_count && layers[*first_count - 1].offset ? &layers[--*first_count] : NULL;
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
    struct ip_fragment firsts[GPUCAP_MAX_HEADERS];
    unsigned first_count;
    const struct ip_fragment *later = read_layers(view, item->index, firsts, &first_count);
    const struct datagram *known = later ? recall(fragments, &later->name, item->clock_ns) : NULL;
    struct datagram datagram = {.key = view->metadata[item->index].key, .time_ns = item->clock_ns};
    *fragment = (struct fragment){0};
    if (known) {
        datagram.key = fragment->borrowed.key = known->key;
        datagram.plain_key = fragment->plain_key = known->plain_key;
        fragment->barred = known->epoch == view->plan->epoch ? known->barred : 0;
        struct datagram *own = &fragments->datagrams[known - fragments->datagrams];
        own->time_ns = MAX(own->time_ns, item->clock_ns);
        note_part(own, part_of(later));
    } else {
        struct packet packet = view_packet(view, item->index);
        struct gpucap_layers layers;
        gpucap_parse(packet.data, packet.size, view->link_type, &layers);
        if (layers.ip_count)
            flow_key_of(packet.data, &layers, &datagram.plain_key);
        if (later && view->plan->stateful && may_hide_ports(&layers))
            fragment->orphan =
                orphans_add(&fragments->orphans, &later->name, view, item, history, links);
        if (fragment->orphan)
            fragment->orphan->part = part_of(later);
    }
    for (unsigned i = 0; i < first_count; i++) {
        const struct orphan *others = fragment->adopted;
        struct datagram own = datagram;
        own.name = firsts[i].name;
        own.epoch = view->plan->epoch;
        own.barred = fragment->barred | except_barred(view, item->index, item->rules,
                                                      item->rules & ~view->plan->cutting);
        note_part(&own, part_of(&firsts[i]));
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
    struct ip_fragment firsts[GPUCAP_MAX_HEADERS];
    const struct ip_fragment *later = read_layers(view, index, firsts, &(unsigned){0});
    const struct datagram *known = later ? recall(fragments, &later->name, 0) : NULL;
    if (known)
        *key = known->key;
    return known;
}
