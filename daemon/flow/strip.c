#include "flow/strip.h"

#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>

#include "base/prefetch.h"
#include "block/flow_metadata.h"
#include "flow/device/innermost.h"

#define LOOK_AHEAD 12
#define TYPE_BYTES 2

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

void strip_packets(struct packet packets[], const struct packet_metadata metadata[], uint32_t count,
                   struct strip_room *room)
{
    uint8_t *spare = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct packet *packet = &packets[i];
        /* Most are not read here, and the sink asks for them in its own time. */
        if (spare || !metadata[i].inner_frame)
            prefetch_bytes(packets[MIN(i + LOOK_AHEAD, count - 1)].data, 2 * (size_t)CACHE_LINE);
        struct innermost found = find_frame(packet, metadata[i].inner_frame);
        if (found.start <= ETHER_HDR_LEN)
            continue;
        const uint8_t *frame = packet->data + found.macs;
        uint32_t size = stripped_size(&found, packet->size);
        if (found.start != found.macs + ETHER_HDR_LEN) {
            uint8_t *to = spare ? spare : make_room(room, packet, count - i);
            spare = join(to, packet->data, &found, size);
            frame = to;
        }
        *packet = (struct packet){
            frame, size, MAX(stripped_size(&found, packet->wire_length), size), packet->time_ns};
    }
}

void strip_room_clear(struct strip_room *room)
{
    free(room->bytes);
}
