/* Remembers something of each fragmented datagram, for its later fragments. One thread at a time.
 */
#pragma once

#include "flow/ip_fragment.h"

#define DATAGRAMS 65536

struct fragment_part {
    uint32_t offset;
    uint32_t size;
    bool is_last;
};

/* It starts as zeros. Datagrams are numbered from 1, and the oldest make way. */
struct datagram_table {
    uint64_t count;
    uint64_t newest[DATAGRAMS]; /* by hash */
    struct datagram {
        struct flow_key name;
        uint64_t time_ns; /* of its latest fragment */
        uint32_t size;    /* 0 until its last fragment has come */
        uint32_t seen_bytes;
        uint64_t seen_parts; /* a bit for each but the last, so that a mirror's copies count once */
        uint64_t earlier;    /* with the same hash */
    } datagrams[DATAGRAMS];
};

static inline struct fragment_part fragment_part_of(const struct ip_fragment *layer)
{
    return (struct fragment_part){layer->offset, layer->size, layer->is_last};
}

/* Returns the layer at which the packet is a later fragment, or NULL, and counts those at which it
 * is a first. */
const struct ip_fragment *fragment_layers(const struct block_view *view, uint32_t index,
                                          struct ip_fragment layers[GPUCAP_MAX_HEADERS],
                                          unsigned *first_count);

/* For a later fragment. Otherwise, as in ICMP, it shows all of its flow's key. */
bool fragment_may_hide_ports(const struct gpucap_layers *layers);

/* These two return a datagram's slot, below DATAGRAMS, by which the caller keeps the rest. The
 * first gives -1 if it is not known, and any thread may call it while none changes the table. */
int datagram_find(const struct datagram_table *table, const struct flow_key *name, uint64_t now_ns);
int datagram_add(struct datagram_table *table, const struct flow_key *name, uint64_t now_ns);

void datagram_note(struct datagram_table *table, int slot, struct fragment_part part,
                   uint64_t now_ns);
