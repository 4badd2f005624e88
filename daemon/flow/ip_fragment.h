/* Reads which part of which datagram a packet is, at each IP layer where it is a fragment. */
#pragma once

#include <gpucap/parse.h>

#include "block/burst.h"

struct ip_fragment {
    struct flow_key name; /* the datagram's */
    uint32_t ip;          /* where its IP header is in the packet */
    uint32_t data;        /* and its part of the datagram */
    uint32_t size;
    uint32_t offset; /* of that part in the datagram */
    bool is_last;
};

/* Gives at most so many, the outermost first, and returns how many. All but the innermost are first
 * fragments. `scope_parts` are those of SCOPE_PARTS that tell datagrams apart. */
unsigned ip_fragments_read(const struct block_view *view, uint32_t index, uint32_t scope_parts,
                           struct ip_fragment fragments[], unsigned most);
