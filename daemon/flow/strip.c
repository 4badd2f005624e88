#include "flow/strip.h"

#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>

#include "flow/device/innermost.h"

#define LOOK_AHEAD 12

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

void strip_packets(struct packet packets[], uint32_t count, struct strip_room *room)
{
    uint8_t *spare = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct packet *packet = &packets[i];
        const uint8_t *ahead = packets[MIN(i + LOOK_AHEAD, count - 1)].data;
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + CACHE_LINE);
        struct innermost found =
            innermost_of(gpucap_walk_start(packet->data, packet->size, LINK_TYPE_ETHERNET));
        if (found.start <= ETHER_HDR_LEN)
            continue;
        const uint8_t *frame = packet->data + found.macs;
        uint32_t size = stripped_size(&found, packet->size);
        if (found.start != found.macs + ETHER_HDR_LEN) {
            uint8_t type[] = {(uint8_t)(found.type >> 8), (uint8_t)found.type};
            uint8_t *to = spare ? spare : make_room(room, packet, count - i);
            spare = mempcpy(mempcpy(to, frame, ETHER_HDR_LEN - sizeof type), type, sizeof type);
            spare = mempcpy(spare, packet->data + found.start, size - ETHER_HDR_LEN);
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
