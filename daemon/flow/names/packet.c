#include "flow/names/packet.h"

#include "flow/device/describe.h"
#include "flow/plan.h"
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
        if (use->list->kind == LIST_DOMAINS && !finds_entry(lookup->finds, use->list))
            finds_add(&lookup->finds, use->list, name_find(use->list->table.data, name), name);
}

static struct segment segment_of(const uint8_t *packet, const struct gpucap_layers *layers)
{
    const uint8_t *header = packet + layers->transport;
    bool is_syn = header[13] & METADATA_SYN;
    return (struct segment){gpucap_read_32(header + 4) + is_syn, packet + layers->payload,
                            layers->payload_size, is_syn,
                            header[13] & (METADATA_FIN | METADATA_RST)};
}

struct find *name_packet_read(struct senders *senders, const struct block_view *view,
                              uint32_t index, uint32_t hash)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    struct flow_key key;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    if (!layers.transport)
        return NULL;
    flow_scoped_key_of(gpucap_walk_start(packet.data, packet.size, view->link_type), &layers,
                       view->shape->flow_request, &key);
    struct sender *sender = senders_find(senders, hash, &key);
    if (!sender && !(hash & NAME_HASH_OPENS))
        return NULL;

    bool is_tcp = layers.protocol == 6;
    uint64_t now_ns = view_time(view, index);
    struct segment segment = is_tcp ? segment_of(packet.data, &layers) : (struct segment){0};
    if (!sender) {
        sender = senders_add(senders, hash, &key, is_tcp, now_ns);
        if (is_tcp)
            stream_init(&sender->stream, &segment,
                        is_dns_port(layers.source_port) || is_dns_port(layers.destination_port));
    }
    struct lookup lookup = {{look_up, &senders->meter, 0}, view->plan, NULL};
    if (is_tcp ? stream_take(&sender->stream, &segment, &lookup.listener)
               : datagrams_take(&sender->datagrams, packet.data + layers.payload,
                                layers.payload_size, &lookup.listener))
        senders_touch(senders, sender, now_ns);
    else
        senders_remove(senders, sender);
    counter_add(&senders->counts[NAMES_OVERFLOWED], lookup.listener.overflows != 0);
    return lookup.finds;
}
