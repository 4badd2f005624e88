/* What the kernel has noted beside a packet in a ring, which libpcap does not pass on. */
#pragma once

#include <linux/if_packet.h>

#include <pcap/pcap.h>

#include "base/common.h"

#define FRAME_ALIGNMENT 8
/* Beyond any header, padding and room that libpcap reserves. */
#define FRAME_MOST_HEAD_BYTES 192
/* libpcap puts a VLAN tag and a cooked header before the place where the kernel put the packet. */
#define FRAME_MOST_ADDED_BYTES 24

/* Whether this host sent the packet. `data` is what pcap_dispatch has just given, from a ring of
 * TPACKET_V3. The frame's header is a varying distance before it, and is known by the packet's time
 * and place. */
static inline bool frame_is_outgoing(const struct pcap_pkthdr *header, const u_char *data,
                                     uint64_t fraction_ns)
{
    const u_char *at = data - TPACKET3_HDRLEN;
    for (at -= (uintptr_t)at % FRAME_ALIGNMENT; data - at <= FRAME_MOST_HEAD_BYTES;
         at -= FRAME_ALIGNMENT) {
        const struct tpacket3_hdr *frame = (const struct tpacket3_hdr *)at;
        if (frame->tp_sec == (uint32_t)header->ts.tv_sec &&
            frame->tp_nsec / fraction_ns == (uint64_t)header->ts.tv_usec &&
            (size_t)(at + frame->tp_mac - data) <= FRAME_MOST_ADDED_BYTES)
            return ((const struct sockaddr_ll *)(at + TPACKET_ALIGN(sizeof *frame)))->sll_pkttype ==
                   PACKET_OUTGOING;
    }
    return false;
}
