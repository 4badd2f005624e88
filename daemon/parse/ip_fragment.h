/* Reads which part of which datagram a packet is, at each IP layer where it is a fragment. */
#pragma once

#include <gpucap/parse.h>

#include "base/clock.h"
#include "block/flow_metadata.h"
#include "block/packet.h"

/* As long as a receiver waits for the rest, by RFC 8200. */
#define DATAGRAM_NS (60 * SECOND)
/* Once it is whole, only a mirror's copies can still be its own. */
#define WHOLE_DATAGRAM_NS (10 * MS)

#define IPV6_FRAGMENT_HEADER_BYTES 8

struct ip_fragment {
    struct flow_key name; /* the datagram's */
    uint32_t ip;          /* where its IP header is in the packet */
    uint32_t data;        /* and its part of the datagram */
    uint32_t size;
    uint32_t offset; /* of that part in the datagram */
    bool is_last;
};

/* Gives at most so many, the outermost first, and returns how many. All but the innermost are first
 * fragments. */
unsigned ip_fragments_of(const struct packet *packet, uint32_t link_type,
                         struct ip_fragment fragments[], unsigned most);

/* Likewise, of all layers. It does not walk a plain packet again. */
static inline unsigned ip_fragments_in(const struct packet *packet, uint32_t link_type,
                                       const struct gpucap_layers *layers,
                                       struct ip_fragment fragments[GPUCAP_MAX_HEADERS])
{
    return layers->fragment != GPUCAP_WHOLE || layers->ip_count > 1
               ? ip_fragments_of(packet, link_type, fragments, GPUCAP_MAX_HEADERS)
               : 0;
}

/* `addresses` has the source and then the destination, each of `size` bytes. */
struct flow_key datagram_name(const uint8_t *addresses, uint32_t size, uint8_t protocol,
                              uint32_t identification);

static inline uint32_t datagram_identification(const struct flow_key *name)
{
    return (uint32_t)name->words[KEY_WORDS - 1];
}

struct fragment_part {
    uint32_t offset;
    uint32_t size;
    bool is_last;
};

static inline struct fragment_part fragment_part_of(const struct ip_fragment *layer)
{
    return (struct fragment_part){layer->offset, layer->size, layer->is_last};
}

/* How much of a datagram has come. It starts as zeros. */
struct fragment_tally {
    uint32_t size; /* 0 until its last fragment has come */
    uint32_t seen_bytes;
    uint64_t seen_parts; /* a bit for each but the last, so that a mirror's copies count once */
};

void fragment_tally_add(struct fragment_tally *tally, struct fragment_part part);

static inline bool fragment_tally_is_whole(const struct fragment_tally *tally)
{
    return tally->size && tally->seen_bytes >= tally->size;
}

/* For how long after its latest fragment another may be its own. */
static inline uint64_t fragment_tally_patience(const struct fragment_tally *tally)
{
    return fragment_tally_is_whole(tally) ? WHOLE_DATAGRAM_NS : DATAGRAM_NS;
}
