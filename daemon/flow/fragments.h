/* Remembers the flow of each fragmented datagram, which only its first fragment shows. */
#pragma once

#include "flow/orphans.h"

#define DATAGRAMS 65536

/* It starts as zeros, but for the orphans. Datagrams are numbered from 1, and the oldest make way.
 */
struct fragments {
    uint64_t count;
    uint64_t newest[DATAGRAMS]; /* by hash */
    struct datagram {
        struct flow_key name;
        struct flow_key key;
        struct flow_key plain_key;
        uint64_t time_ns; /* of its latest fragment */
        uint32_t size;    /* 0 until its last fragment has come */
        uint32_t seen_bytes;
        uint64_t barred; /* as in struct fragment, for a plan of that epoch */
        uint32_t epoch;
        uint64_t earlier; /* with the same hash */
    } datagrams[DATAGRAMS];
    struct orphans orphans;
};

/* Takes the packets with FLOW_HASH_FRAGMENT, in order. Returns whether it is a later fragment of a
 * known datagram, whose flow it then borrows. `history` and `links` are for orphans_add. */
bool fragments_take(struct fragments *fragments, const struct block_view *view,
                    const struct item *item, const struct history_ring *history,
                    struct history_link links[], struct fragment *fragment);

/* The flow that fragments_take may give a packet, unless its datagram is still to be taken. Any
 * thread, while none takes. */
bool fragments_peek(const struct fragments *fragments, const struct block_view *view,
                    uint32_t index, struct flow_key *key);
