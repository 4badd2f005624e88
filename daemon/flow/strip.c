#include "flow/strip.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "base/prefetch.h"
#include "block/flow_metadata.h"
#include "flow/device/innermost.h"
#include "flow/device/scope.h"
#include "flow/plan.h"

#define LOOK_AHEAD 12
#define TYPE_BYTES 2
#define IPV4_HEADER_BYTES 20

/* The frame's own padding stays, and its tunnel's goes. */
static uint32_t stripped_size(const struct innermost *found, uint32_t size)
{
    return MAX(MIN(size, found->frame_end), found->start) - found->start + ETHER_HDR_LEN;
}

static uint8_t *make_room(struct strip_room *room, const struct packet packets[], uint32_t count)
{
    size_t size_bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        size_bytes += packets[i].size;
    if (size_bytes > room->size_bytes) {
        strip_room_clear(room);
        *room = (struct strip_room){must(malloc(2 * size_bytes)), 2 * size_bytes};
    }
    return room->bytes;
}

/* Leaves out the type. The worker's word is taken only as far as it does no harm. */
static struct innermost find_frame(const struct packet *packet, uint32_t inner_frame)
{
    struct innermost found = {.macs = inner_frame >> INNER_FRAME_MACS_SHIFT,
                              .start = inner_frame % INNER_FRAME_IS_IP,
                              .frame_end = UINT32_MAX,
                              .is_ip = inner_frame & INNER_FRAME_IS_IP};
    if (found.macs + ETHER_HDR_LEN <= found.start && found.start < packet->size &&
        (found.start == ETHER_HDR_LEN || packet->size == packet->wire_length))
        return found;
    return innermost_of(gpucap_walk_start(packet->data, packet->size, LINK_TYPE_ETHERNET));
}

/* Returns where the frame ends. */
static uint8_t *join(uint8_t *to, const uint8_t *data, const struct innermost *found, uint32_t size)
{
    const uint8_t *contents = data + found->start;
    const void *type = !found->is_ip
                           ? contents - TYPE_BYTES
                           : (const void *)(*contents >> 4 == 4 ? "\x08\x00" : "\x86\xdd");
    to = mempcpy(mempcpy(to, data + found->macs, ETHER_HDR_LEN - TYPE_BYTES), type, TYPE_BYTES);
    return mempcpy(to, contents, size - ETHER_HDR_LEN);
}

bool strip_may_need_joining(const struct packet *frame, struct ip_fragment *layer)
{
    if (frame->size < ETHER_HDR_LEN + IPV4_HEADER_BYTES)
        return false;
    const uint8_t *ip = frame->data + ETHER_HDR_LEN;
    uint32_t version = *ip >> 4;
    bool may_be_fragment = version == 4 ? gpucap_read_16(ip + 6) & 0x3fff
                                        : gpucap_kind_of_protocol(ip[6], 6) == GPUCAP_EXTENSION;
    if (!may_be_fragment || !ip_fragments_of(frame, LINK_TYPE_ETHERNET, layer, 1) ||
        layer->ip != ETHER_HDR_LEN)
        return false;
    uint8_t protocol = version == 4 ? ip[9] : frame->data[layer->data - IPV6_FRAGMENT_HEADER_BYTES];
    return protocol != IPPROTO_TCP && gpucap_kind_of_protocol(protocol, version);
}

/* Of the headers before `start`. It is a sum, so it is the same if they are stripped in two steps.
 */
static uint32_t network_of(const struct packet *packet, uint32_t start)
{
    struct gpucap_walk walk = gpucap_walk_start(packet->data, packet->size, LINK_TYPE_ETHERNET);
    uint64_t sum = 0;
    for (int depth = 0; walk.at < start && depth < GPUCAP_MAX_HEADERS; depth++) {
        const uint8_t *header = packet->data + walk.at;
        uint32_t kind = gpucap_step(&walk);
        int64_t id =
            kind == GPUCAP_VLAN ? gpucap_read_16(header) & 0xfff : tunnel_id_of(kind, header);
        if (kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6)
            sum += scope_of_ends(header, flow_seed());
        else if (id > 0)
            sum += scope_add(0, flow_seed(), (uint64_t)kind << 32 | (uint64_t)id);
    }
    return (uint32_t)sum;
}

bool strip_packets(struct packet packets[], struct packet_metadata metadata[], uint32_t count,
                   bool are_marked, struct strip_room *room)
{
    uint8_t *spare = NULL;
    bool has_fragments = false;
    for (uint32_t i = 0; i < count; i++) {
        struct packet *packet = &packets[i];
        bool is_read = !are_marked || !metadata[i].inner_frame;
        /* For those that are not read here, the sink asks in its own time. */
        if (spare || is_read)
            prefetch_bytes(packets[MIN(i + LOOK_AHEAD, count - 1)].data, 2 * (size_t)CACHE_LINE);
        const struct packet whole = *packet;
        struct innermost found = find_frame(packet, metadata[i].inner_frame);
        if (found.start > ETHER_HDR_LEN) {
            const uint8_t *frame = packet->data + found.macs;
            uint32_t size = stripped_size(&found, packet->size);
            if (found.start != found.macs + ETHER_HDR_LEN) {
                uint8_t *to = spare ? spare : make_room(room, packet, count - i);
                spare = join(to, packet->data, &found, size);
                frame = to;
            }
            *packet =
                (struct packet){frame, size, MAX(stripped_size(&found, packet->wire_length), size),
                                packet->time_ns};
        }
        if (is_read && found.is_ip && strip_may_need_joining(packet, &(struct ip_fragment){0})) {
            metadata[i].network = network_of(&whole, found.start);
            has_fragments = true;
        }
    }
    return has_fragments;
}

void strip_room_clear(struct strip_room *room)
{
    free(room->bytes);
}
