/* A block in the arena:
 *
 *     header | packets, each zero-padded to 16 bytes | an info for each | a time for each | padding
 *
 * The tables come last because the number of packets is not known until the block is sealed. */
#pragma once

#include <assert.h>

#include <gpucap/packet.h>

#include "base/common.h"

#define BLOCK_PACKETS GPUCAP_BLOCK_PACKETS
#define BLOCK_ALIGNMENT 64
#define BLOCK_MAX_BYTES (2 * MIB)
#define PACKET_ALIGNMENT 16

static_assert(sizeof(OpenNet_BufferHeader) == 64 && sizeof(struct gpucap_header) == 64, "size");
static_assert(sizeof(OpenNet_PacketInfo) == 16 && sizeof(struct gpucap_info) == 16, "size");

#define SAME_PLACE(theirs, their_field, ours, our_field, place)                                    \
    static_assert(offsetof(theirs, their_field) == (place) &&                                      \
                      offsetof(struct ours, our_field) == (place),                                 \
                  #their_field)

SAME_PLACE(OpenNet_BufferHeader, mPacketQty, gpucap_header, packet_count, 0);
SAME_PLACE(OpenNet_BufferHeader, mPacketInfoOffset_byte, gpucap_header, info_offset, 4);
SAME_PLACE(OpenNet_BufferHeader, mPacketSize_byte, gpucap_header, largest_packet, 8);
SAME_PLACE(OpenNet_BufferHeader, mEvents, gpucap_header, events, 12);
SAME_PLACE(OpenNet_PacketInfo, mSendTo, gpucap_info, send_to, 0);
SAME_PLACE(OpenNet_PacketInfo, mOffset_byte, gpucap_info, offset, 4);
SAME_PLACE(OpenNet_PacketInfo, mSize_byte, gpucap_info, size, 8);

/* In the arena, an info's send_to holds the packet's origin: its interface, and this bit. */
#define ORIGIN_OUTGOING 0x80000000u

static inline uint32_t info_interface(const struct gpucap_info *info)
{
    return info->send_to & ~ORIGIN_OUTGOING;
}

/* The size of a block of `count` packets whose bytes end at `packets_end`. */
static inline size_t block_size(size_t packets_end, size_t count)
{
    return align_up(packets_end + count * (sizeof(struct gpucap_info) + sizeof(uint64_t)),
                    BLOCK_ALIGNMENT);
}

static inline const struct gpucap_info *block_infos(const struct gpucap_header *header)
{
    return (const struct gpucap_info *)((const uint8_t *)header + header->info_offset);
}

static inline const uint64_t *block_times(const struct gpucap_header *header)
{
    return (const uint64_t *)((const uint8_t *)header + header->times_offset);
}
