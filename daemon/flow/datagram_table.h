/* Remembers something of each fragmented datagram, for its later fragments. One thread at a time.
 */
#pragma once

#include "flow/ip_fragment.h"

#define DATAGRAMS 65536

/* It starts as zeros. Datagrams are numbered from 1, and the oldest make way. */
struct datagram_table {
    uint64_t count;
    uint64_t newest[DATAGRAMS]; /* by hash */
    struct datagram {
        struct flow_key name;
        uint64_t time_ns; /* of its latest fragment */
        struct fragment_tally tally;
        uint64_t earlier; /* with the same hash */
    } datagrams[DATAGRAMS];
};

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
