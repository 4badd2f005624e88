/* Takes the tags and tunnels off Ethernet frames. */
#pragma once

#include "block/sink.h"

/* Room for the frames whose MACs must be joined to their contents. It starts as zeros. */
struct strip_room {
    uint8_t *bytes;
    size_t size_bytes;
};

/* Makes each packet its innermost frame. They last until the room is next used. */
void strip_packets(struct packet packets[], const struct packet_metadata metadata[], uint32_t count,
                   struct strip_room *room);

void strip_room_clear(struct strip_room *room);
