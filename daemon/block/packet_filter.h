/* A short BPF program with which a sink says what it has no use for. It is for Ethernet, and other
 * packets all pass. It comes from a client, so it is checked to end soon and do no harm. */
#pragma once

#include <pcap/pcap.h>

#include "base/error.h"
#include "block/packet.h"

/* Enough for an expression of 128 instructions, with its part for tagged frames. */
#define PACKET_FILTER_STEPS 272

struct packet_filter {
    uint64_t interfaces;   /* a bit for each whose packets are Ethernet's */
    unsigned longest_path; /* the most instructions that a packet can take */
    struct bpf_insn steps[PACKET_FILTER_STEPS];
};

/* Leaves `interfaces` to the caller. */
int packet_filter_set(struct packet_filter *filter, const struct bpf_insn steps[], size_t count,
                      struct error *error);

/* For a live run, which has fewer than 64 interfaces. */
static inline bool packet_filter_passes(const struct packet_filter *filter,
                                        const struct packet *packet, uint32_t interface)
{
    return !(filter->interfaces >> interface & 1) ||
           bpf_filter(filter->steps, packet->data, packet->wire_length, packet->size);
}
