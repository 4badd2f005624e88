/* Takes the tags and tunnels off Ethernet frames. */
#pragma once

#include "block/sink.h"
#include "parse/ip_fragment.h"

/* Room for the frames whose MACs must be joined to their contents. It starts as zeros. */
struct strip_room {
    uint8_t *bytes;
    size_t size_bytes;
};

/* Makes each packet its innermost frame. They last until the room is next used. Returns whether any
 * may need joining, and gives those their `network`. With `are_marked`, no fragment has an
 * `inner_frame`, so the rest are not read.
 */
bool strip_packets(struct packet packets[], struct packet_metadata metadata[], uint32_t count,
                   bool are_marked, struct strip_room *room);

/* Whether a stripped frame is a fragment of what may be a tunnel's packet. */
bool strip_may_need_joining(const struct packet *frame, struct ip_fragment *layer);

void strip_room_clear(struct strip_room *room);
