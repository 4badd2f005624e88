/* Raises an event, once a second, for each address that is sent LIMIT connection requests within
 * that second. It keeps the request that reached the limit.
 *
 *     gpucap -i eth1 --kernel syn_flood.c --define LIMIT=5000 --zero-buffer slots=8M \
 *         --readonly --parallel --events floods.jsonl
 *
 * Each address takes a slot of 8 bytes for a second. If there are too few, the lowest counts give
 * way, and an assert fails. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>

#ifndef LIMIT
#define LIMIT 1000
#endif

#define TCP 6
#define FLAGS_OFFSET 13
#define SYN 0x02
#define ACK 0x10

/* From the top, a slot has 16 bits of the second, 20 of the address's hash, and the count. */
#define SECOND_SHIFT 48
#define COUNT_BITS 28
#define COUNT_MASK ((1u << COUNT_BITS) - 1)
#define PROBES 8

/* An empty slot is worth least, then the one furthest in time, and then the lowest count. */
OPEN_NET_DEVICE uint64_t worth(uint64_t slot, uint64_t owner)
{
    int apart = (int16_t)((slot >> SECOND_SHIFT) - (owner >> SECOND_SHIFT));
    uint64_t nearness = (uint32_t)(0x10000 - (apart < 0 ? -apart : apart));
    return slot ? nearness << COUNT_BITS | (slot & COUNT_MASK) : 0;
}

/* Returns the owner's new count. `owner` is a slot with a count of 0. */
OPEN_NET_DEVICE uint32_t count_in(OPEN_NET_GLOBAL uint64_t *slots, uint32_t slot_count,
                                  uint32_t first, uint64_t owner, int *had_room)
{
    for (;;) {
        OPEN_NET_GLOBAL uint64_t *cheapest = slots;
        uint64_t content = 0;
        for (uint32_t probe = 0; probe < PROBES; probe++) {
            OPEN_NET_GLOBAL uint64_t *slot = slots + (first + probe) % slot_count;
            uint64_t seen = GPUCAP_ATOMIC_ADD_64(slot, 0);
            if (seen && seen >> COUNT_BITS == owner >> COUNT_BITS)
                return (uint32_t)(GPUCAP_ATOMIC_ADD_64(slot, 1) & COUNT_MASK) + 1;
            if (!probe || worth(seen, owner) < worth(content, owner)) {
                cheapest = slot;
                content = seen;
            }
        }
        *had_room = !content || content >> SECOND_SHIFT != owner >> SECOND_SHIFT;
        /* If this fails, another thread has just changed the slot, perhaps for the same owner. */
        if (GPUCAP_ATOMIC_SWAP_IF_64(cheapest, content, owner + 1) == content)
            return 1;
    }
}

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL uint64_t *slots)
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL const uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    struct gpucap_layers layers;
    gpucap_parse(packet, lPacketInfo->mSize_byte, gpucap_link_type(lBase), &layers);
    uint32_t tcp = gpucap_transport_start(&layers, FLAGS_OFFSET + 1);
    if (!layers.ip_count || layers.protocol != TCP || !tcp ||
        (packet[tcp + FLAGS_OFFSET] & (SYN | ACK)) != SYN)
        return;

    uint32_t size;
    OPEN_NET_GLOBAL const uint8_t *source =
        gpucap_addresses(packet + layers.ip[layers.ip_count - 1], &size);
    uint64_t second = gpucap_time_ns(lBase, lPacketInfo) / 1000000000;
    uint64_t hash = second << 32;
    for (uint32_t at = size; at < 2 * size; at += 4) {
        hash = (hash ^ gpucap_read_32(source + at)) * 0x9e3779b97f4a7c15ul;
        hash ^= hash >> 32;
    }
    uint32_t slot_count = GPUCAP_BUFFER_BYTES(slots) / sizeof *slots;
    uint64_t owner = second << SECOND_SHIFT | hash >> 44 << COUNT_BITS;
    int had_room = 1;
    if (count_in(slots, slot_count, (uint32_t)hash % slot_count, owner, &had_room) == (LIMIT))
        lPacketInfo->mSendTo =
            OPEN_NET_PACKET_PROCESSED | OPEN_NET_PACKET_EVENT | 1 << ADAPTER_INDEX;
    OPEN_NET_ASSERT(had_room);
    OPEN_NET_KERNEL_END
}
