/* Counts the packets and the wire bytes of TCP, UDP, ICMP and all else, and keeps nothing.
 *
 *     gpucap -r day.pcap --kernel totals.c --zero-buffer totals=64 --readonly --parallel \
 *         --save-buffer totals=totals.bin
 *     od -An -tu8 totals.bin
 *
 * Each warp adds up its 32 packets first, so that few threads compete for the counters. */
#include <gpucap/parse.h>
#include <gpucap/warp.h>

enum {
    TCP,
    UDP,
    ICMP,
    OTHER,
    KINDS
};

struct total {
    uint64_t packets;
    uint64_t bytes;
};

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL struct total *totals)
{
    GPUCAP_STATIC_ASSERT(GPUCAP_BUFFER_BYTES(totals) >= KINDS * sizeof *totals, "it needs 64");
    uint32_t own_kind = KINDS; /* a thread that has no packet adds to none */
    uint32_t own_bytes = 0;

    OPEN_NET_KERNEL_BEGIN
    struct gpucap_layers layers;
    gpucap_parse(lBase + lPacketInfo->mOffset_byte, lPacketInfo->mSize_byte,
                 gpucap_link_type(lBase), &layers);
    own_kind = layers.protocol == 6                            ? TCP
               : layers.protocol == 17                         ? UDP
               : layers.protocol == 1 || layers.protocol == 58 ? ICMP
                                                               : OTHER;
    own_bytes = gpucap_wire_length(lBase, lPacketInfo);
    OPEN_NET_KERNEL_END

    for (uint32_t kind = 0; kind < KINDS; kind++) {
        uint32_t packets = GPUCAP_COUNT_BITS(GPUCAP_BALLOT(own_kind == kind));
        uint32_t bytes = GPUCAP_SUM(unsigned, own_kind == kind ? own_bytes : 0, GPUCAP_WARP_LANES);
        if (GPUCAP_LANE == 0 && packets) {
            GPUCAP_ATOMIC_ADD_64(&totals[kind].packets, packets);
            GPUCAP_ATOMIC_ADD_64(&totals[kind].bytes, bytes);
        }
    }
}
