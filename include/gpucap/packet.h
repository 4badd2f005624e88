/* What gpucap knows of a packet beyond OpenNet's fields. Pass lBase and lPacketInfo. */
#ifndef GPUCAP_PACKET_H
#define GPUCAP_PACKET_H

#include <OpenNetK/Types.h>
#include <gpucap/backend.h>

#define GPUCAP_BLOCK_PACKETS 1024

/* OpenNet_BufferHeader and OpenNet_PacketInfo with their reserved bytes named. Filters use the
 * functions below: the places may change. */
struct gpucap_header {
    uint32_t packet_count;
    uint32_t info_offset;
    uint32_t largest_packet;
    uint32_t events;
    uint32_t times_offset; /* to a uint64_t for each packet */
    uint32_t port;
    uint32_t link_type;
    uint32_t assert_line;
    uint32_t link_number; /* picks the expressions that were compiled for its link */
    uint32_t kit_offset;  /* in a kernel's copy only */
    uint32_t unused[6];
};

struct gpucap_info {
    uint32_t send_to;
    uint32_t offset;
    uint32_t size;
    uint32_t wire_length;
};

/* Working memory for <gpucap/warp.h> and <gpucap/records.h>. Each packet's records follow it. */
struct gpucap_kit {
    uint64_t lanes[2][GPUCAP_BLOCK_PACKETS];
    uint32_t emitted[GPUCAP_BLOCK_PACKETS];
    uint32_t events[GPUCAP_BLOCK_PACKETS]; /* on OpenCL, each thread's lEvents */
};

GPUCAP_INLINE OPEN_NET_GLOBAL struct gpucap_kit *
gpucap_kit(OPEN_NET_GLOBAL OpenNet_BufferHeader *header)
{
    return (OPEN_NET_GLOBAL struct gpucap_kit *)((OPEN_NET_GLOBAL uint8_t *)header +
                                                 ((OPEN_NET_GLOBAL struct gpucap_header *)header)
                                                     ->kit_offset);
}

/* The packet's length on the wire. It exceeds mSize_byte if the input was cut by a snaplen. */
GPUCAP_INLINE uint32_t gpucap_wire_length(OPEN_NET_GLOBAL const unsigned char *base,
                                          OPEN_NET_GLOBAL const OpenNet_PacketInfo *info)
{
    (void)base;
    return ((OPEN_NET_GLOBAL const struct gpucap_info *)info)->wire_length;
}

/* When the packet arrived, in nanoseconds since 1970. */
GPUCAP_INLINE uint64_t gpucap_time_ns(OPEN_NET_GLOBAL const unsigned char *base,
                                      OPEN_NET_GLOBAL const OpenNet_PacketInfo *info)
{
    OPEN_NET_GLOBAL const struct gpucap_header *header =
        (OPEN_NET_GLOBAL const struct gpucap_header *)base;
    OPEN_NET_GLOBAL const uint64_t *times =
        (OPEN_NET_GLOBAL const uint64_t *)(base + header->times_offset);
    return times[info - (OPEN_NET_GLOBAL const OpenNet_PacketInfo *)(base + header->info_offset)];
}

/* The index of the port that received the block; 0 for a file. */
GPUCAP_INLINE uint32_t gpucap_port(OPEN_NET_GLOBAL const unsigned char *base)
{
    return ((OPEN_NET_GLOBAL const struct gpucap_header *)base)->port;
}

/* The block's link type as capture files number it: 1 is Ethernet, 101 raw IP. */
GPUCAP_INLINE uint32_t gpucap_link_type(OPEN_NET_GLOBAL const unsigned char *base)
{
    return ((OPEN_NET_GLOBAL const struct gpucap_header *)base)->link_type;
}

#endif
