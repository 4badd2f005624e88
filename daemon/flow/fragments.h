/* Remembers the flow of each fragmented datagram, which only its first fragment shows. */
#pragma once

#include "flow/orphans.h"

/* It starts as zeros, but for the orphans. */
struct fragments {
    struct datagram_table table;
    struct datagram_flow {
        struct flow_key key;
        struct flow_key plain_key;
        uint64_t barred; /* as in struct fragment, for a plan of that epoch */
        uint32_t epoch;
    } flows[DATAGRAMS]; /* by a datagram's slot */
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
