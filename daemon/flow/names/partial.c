#include "flow/names/partial.h"

#include <stdlib.h>
#include <string.h>

#include "flow/device/name_hash.h"
#include "flow/ip_fragment.h"
#include "flow/plan.h"

#define TCP_CHECKSUM_AT 16
#define UDP_CHECKSUM_AT 6

static void keep_first(struct partial *partial, struct meter *meter, const struct block_view *view,
                       uint32_t index, const struct ip_fragment *fragment)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, fragment->data + fragment->size, view->link_type, &layers);
    if (!layers.ip_count || !layers.transport)
        return;
    partial->first = meter_resize(meter, NULL, sizeof *partial->first + fragment->data);
    *partial->first = (struct joined_packet){{.size = fragment->data},
                                             layers,
                                             .first_payload_size = layers.payload_size,
                                             .expressed = READ_ONCE(view->expressed[index]),
                                             .epoch = view->plan->epoch};
    memcpy(partial->first->bytes, packet.data, fragment->data);
    /* A tunnel may carry more after its packet, such as a frame's checksum. */
    uint32_t inner = layers.ip[layers.ip_count - 1];
    partial->payload_end_most = inner == fragment->ip ? UINT32_MAX : inner + layers.ip_length;
}

bool partial_add(struct partial *partial, struct meter *meter, const struct block_view *view,
                 uint32_t index)
{
    struct packet packet = view_packet(view, index);
    struct ip_fragment fragment;
    if (!ip_fragments_read(view, index, 0, &fragment, 1) ||
        fragment.size > packet.size - fragment.data)
        return true;
    if (!fragment.offset && !partial->first)
        keep_first(partial, meter, view, index, &fragment);
    return window_put(&partial->window, meter, fragment.offset, packet.data + fragment.data,
                      fragment.size);
}

/* The worker would read a whole DNS datagram or hello by itself, but it has not seen this one. */
static uint32_t hash_of(const struct joined_packet *joined, const struct block_view *view)
{
    const struct gpucap_layers *layers = &joined->layers;
    struct flow_request request = view->shape->flow_request;
    struct flow_metadata metadata;
    uint32_t flow_hash =
        flow_describe_packet(gpucap_walk_start(joined->bytes, joined->packet.size, view->link_type),
                             layers, request, &metadata);
    uint32_t hash = name_hash_of(joined->bytes, layers, flow_hash, metadata.flags, request.kinds);
    if (!(hash & NAME_HASH_VALID) && layers->protocol != 6 && has_dns_port(layers))
        hash = flow_hash | NAME_HASH_OPENS | NAME_HASH_VALID;
    return hash | NAME_HASH_FRAGMENT |
           (hash & NAME_HASH_VALID ? joined->hash & NAME_HASH_OPENS : 0);
}

struct joined_packet *partial_join(const struct partial *partial, uint32_t size,
                                   const struct block_view *view)
{
    const struct joined_packet *first = partial->first;
    const uint8_t *data;
    if (!first || !size || window_get(&partial->window, 0, &data) < size ||
        first->packet.size + size < first->layers.payload + first->layers.payload_size)
        return NULL;
    struct joined_packet *joined =
        must(malloc(sizeof *joined + first->packet.size + size + PAYLOAD_OVERREAD_BYTES));
    *joined = *first;
    memset(mempcpy(mempcpy(joined->bytes, first->bytes, first->packet.size), data, size), 0,
           PAYLOAD_OVERREAD_BYTES);
    joined->packet.data = joined->bytes;
    joined->packet.size += size;
    joined->packet.wire_length = joined->packet.size;
    uint32_t end = MIN(joined->packet.size, partial->payload_end_most);
    if (end > joined->layers.payload + joined->layers.payload_size)
        joined->layers.payload_size = end - joined->layers.payload;
    joined->hash = hash_of(joined, view);
    if (joined->epoch != view->plan->epoch)
        joined->expressed = 0;
    return joined;
}

void partial_clear(struct partial *partial, struct meter *meter)
{
    window_clear(&partial->window, meter);
    meter_free(meter, partial->first);
    partial->first = NULL;
}

static uint64_t sum_of(const uint8_t *bytes, uint32_t size)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < size; i++)
        sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
    return sum;
}

enum checksum joined_packet_check(const struct joined_packet *joined)
{
    const struct gpucap_layers *layers = &joined->layers;
    const uint8_t *header = joined->bytes + layers->transport;
    uint32_t size = layers->payload + layers->payload_size - layers->transport;
    uint32_t address_size;
    const uint8_t *addresses =
        gpucap_addresses(joined->bytes + layers->ip[layers->ip_count - 1], &address_size);
    uint64_t sum =
        sum_of(addresses, 2 * address_size) + layers->protocol + size + sum_of(header, size);
    if (!gpucap_read_16(header + (layers->protocol == 6 ? TCP_CHECKSUM_AT : UDP_CHECKSUM_AT)))
        return CHECKSUM_ABSENT;
    return sum % UINT16_MAX ? CHECKSUM_WRONG : CHECKSUM_RIGHT;
}
