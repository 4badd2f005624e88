#include "flow/names/packet.h"

#include "flow/device/describe.h"
#include "flow/device/name_hash.h"
#include "flow/unspent.h"
#include "lists/device/domains.h"

struct lookup {
    struct listener listener;
    const struct flow_plan *plan;
    struct find *finds;
};

static void look_up(struct listener *listener, const struct name *name)
{
    struct lookup *lookup = CONTAINER_OF(listener, struct lookup, listener);
    const struct list_set *set = lookup->plan->lists;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        if (list_searched_as(use->list->kind) == LIST_DOMAINS &&
            !finds_entry(lookup->finds, use->list))
            finds_add(&lookup->finds, use->list, name_find(use->list->table.data, name), name);
}

static void look_up_key(struct listener *listener, const uint8_t *key, uint32_t size,
                        const struct name *name)
{
    struct lookup *lookup = CONTAINER_OF(listener, struct lookup, listener);
    const struct list_set *set = lookup->plan->lists;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        if (!finds_entry(lookup->finds, use->list))
            finds_add(&lookup->finds, use->list, key_find(use->list->table.data, key, size), name);
}

static struct segment segment_of(const uint8_t *packet, const struct gpucap_layers *layers,
                                 bool is_cut)
{
    const uint8_t *header = packet + layers->transport;
    if (stands_for_syn(layers, header[13]))
        return (struct segment){gpucap_read_32(header + 8), header, .is_syn = true};
    bool is_syn = header[13] & METADATA_SYN;
    return (struct segment){gpucap_read_32(header + 4) + is_syn, packet + layers->payload,
                            layers->payload_size, is_syn,
                            header[13] & (METADATA_FIN | METADATA_RST) && !is_cut};
}

/* What the first fragment lacked. */
static struct segment rest_of(struct segment segment, const struct joined_packet *joined)
{
    uint32_t read = joined->is_first_read ? MIN(joined->first_payload_size, segment.size) : 0;
    return (struct segment){segment.sequence + read, segment.payload + read, segment.size - read,
                            segment.is_syn && !read, segment.is_last};
}

/* A datagram goes by its last bytes, which in QUIC are its tag. */
static struct segment datagram_of(const uint8_t *packet, const struct gpucap_layers *layers)
{
    const uint8_t *payload = packet + layers->payload;
    return (struct segment){gpucap_read_32(payload + layers->payload_size - sizeof(uint32_t)),
                            payload, .size = layers->payload_size};
}

/* These two return the rules that the packet meets. */
static uint64_t meet(const struct block_view *view, uint32_t index,
                     const struct joined_packet *joined, uint64_t rules, struct find **finds)
{
    const struct list_set *lists = view->plan->lists;
    return joined ? finds_confirm_joined(lists, &joined->packet, &joined->layers,
                                         joined->expressed | READ_ONCE(view->expressed[index]),
                                         rules, finds)
                  : finds_confirm(lists, view, index, rules, finds);
}

static uint64_t confirm(struct senders *senders, struct sender *sender,
                        const struct block_view *view, uint32_t index,
                        const struct joined_packet *joined, const struct segment *segment,
                        struct find **finds)
{
    const struct flow_plan *plan = view->plan;
    uint64_t packet = (uint64_t)segment->sequence << 32 | segment->size;
    uint64_t rules = *finds ? finds_rules(*finds, plan->lists) & plan->naming
                            : unspent_recall(sender->unspent, plan, packet, finds);
    if (!rules)
        return 0;
    uint64_t met = meet(view, index, joined, rules, finds);
    meter_free(&senders->meter, sender->unspent);
    sender->unspent =
        rules & ~met ? meter_resize(&senders->meter, NULL, unspent_bytes(*finds)) : NULL;
    if (sender->unspent)
        unspent_fill(sender->unspent, plan, packet, rules & ~met, *finds);
    return met;
}

/* The worker has read the names in the first fragment. */
static uint64_t read_joined_dns(const struct joined_packet *joined, const struct block_view *view,
                                uint32_t index, struct find **finds)
{
    const uint8_t *message = joined->bytes + joined->layers.payload;
    struct lookup lookup = {.plan = view->plan};
    struct dns_cursor first = dns_open(message, joined->first_payload_size);
    struct dns_cursor whole = dns_open(message, joined->layers.payload_size);
    struct name name;
    for (struct name seen; dns_next_name(message, joined->layers.payload_size, &whole, &name);)
        if (!dns_next_name(message, joined->first_payload_size, &first, &seen))
            look_up(&lookup.listener, &name);
    *finds = lookup.finds;
    return meet(view, index, joined, view->plan->naming, finds);
}

uint64_t name_packet_read(struct senders *senders, const struct block_view *view,
                          const struct deal_item *item, const struct joined_packet *joined,
                          struct find **finds)
{
    uint32_t index = item->index;
    uint32_t hash = item->hash;
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    struct flow_key key;
    if (joined) {
        packet = joined->packet;
        layers = joined->layers;
    } else {
        gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    }
    if (!layers.ip_count || !layers.transport)
        return 0;
    bool is_cut = !joined && may_be_fragment(packet.data, &layers) &&
                  (layers.fragment != GPUCAP_WHOLE ||
                   layers.ip[layers.ip_count - 1] + layers.ip_length > packet.size);
    if (layers.protocol != 6 && (is_cut || !has_readable_payload(packet.data, &layers)))
        return joined ? read_joined_dns(joined, view, index, finds) : 0;
    flow_scoped_key_of(gpucap_walk_start(packet.data, packet.size, view->link_type), &layers,
                       view->shape->flow_request, &key);
    struct sender *sender = senders_find(senders, hash, &key);
    if (!sender && !(hash & NAME_HASH_OPENS))
        return 0;

    bool is_tcp = layers.protocol == 6;
    uint64_t now_ns = item->time_ns;
    struct segment segment =
        is_tcp ? segment_of(packet.data, &layers, is_cut) : datagram_of(packet.data, &layers);
    if (is_tcp && joined)
        segment = rest_of(segment, joined);
    if (!sender) {
        sender = senders_add(senders, hash, &key, is_tcp, now_ns);
        if (is_tcp)
            stream_init(&sender->stream, &segment, has_dns_port(&layers));
    }
    struct lookup lookup = {
        {look_up, look_up_key, view->shape->flow_request.kinds, &senders->meter, 0},
        view->plan,
        NULL};
    bool goes_on = is_tcp ? stream_take(&sender->stream, &segment, &lookup.listener)
                          : datagrams_take(&sender->datagrams, segment.payload, segment.size,
                                           &lookup.listener);
    counter_add(&senders->counts[NAMES_OVERFLOWED], lookup.listener.overflows != 0);
    *finds = lookup.finds;
    uint64_t met = confirm(senders, sender, view, index, joined, &segment, finds);
    if (goes_on)
        senders_touch(senders, sender, now_ns);
    else
        senders_remove(senders, sender);
    return met;
}
