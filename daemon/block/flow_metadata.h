/* What a worker says of each packet's flow, when a rule needs it. Device code includes this too. */
#ifndef GPUCAP_FLOW_METADATA_H
#define GPUCAP_FLOW_METADATA_H

#include <gpucap/backend.h>

/* The same for both directions. Each address has two words, as big-endian numbers with an IPv4
 * address in the first, and the lower end comes first. The last word is laid out as below. */
#define KEY_WORDS 5
struct flow_key {
    uint64_t words[KEY_WORDS];
};

#define KEY_PROTOCOL_SHIFT 32 /* after the two ports */
#define KEY_VERSION_SHIFT 40
#define KEY_HAS_PORTS (1ul << 48)

/* A flow hash is the key's hash with these in its low bits, or 0 for a packet that has no flow. */
#define FLOW_HASH_VALID 1u
#define FLOW_HASH_FRAGMENT 2u /* it may be one, at some IP layer */
#define FLOW_HASH_WATCHED 4u  /* it has METADATA_GREETS; or split strings need it */
#define FLOW_HASH_FLAG_BITS 3

/* A name hash is the same with these instead, or 0 for a packet that has no part in a name. */
#define NAME_HASH_VALID 1u
#define NAME_HASH_OPENS 2u /* the daemon must read it, and not only if its stream is open */
#define NAME_HASH_REVERSED 4u
#define NAME_HASH_FRAGMENT 8u /* as in a flow hash; it may be the only bit */
#define NAME_HASH_FLAG_BITS 4

/* The first four are TCP's own. */
#define METADATA_FIN 0x01u
#define METADATA_SYN 0x02u
#define METADATA_RST 0x04u
#define METADATA_ACK 0x10u
#define METADATA_TCP_FLAGS 0x1fu
#define METADATA_REVERSED 0x20u /* it is from the key's second end */
#define METADATA_GREETS 0x40u   /* with FLOW_REQUEST_CIPHERS: it may begin TLS, QUIC or SSH */
/* What its payload may have of a listed string; see lists/device/prefixes.h. */
#define METADATA_ENDS_PREFIX 0x80u    /* at its head */
#define METADATA_STARTS_PREFIX 0x100u /* at its tail, as are the next two */
#define METADATA_OPEN 0x200u          /* a whole prefix */
#define METADATA_OPEN_LONG 0x400u     /* so much that the trie has a state */
#define METADATA_SIZE_SHIFT 11

#define EDGE_BYTES 7

/* One cache line, which spares the daemon the packet itself. */
struct flow_metadata {
    struct flow_key key;
    uint32_t sequence; /* in UDP, with FLOW_REQUEST_CIPHERS: the payload's first 4 bytes, or 0 */
    uint32_t flags;    /* and above them, the size of a TCP payload */
    /* With FLOW_REQUEST_SPLIT_STRINGS, up to EDGE_BYTES of that payload, little-endian. The head
     * starts at the lowest byte, and the tail ends at the highest. */
    uint64_t head;
    uint64_t tail;
};

/* A balance hash is like a flow hash, but is the same in every run. It has these instead. */
#define BALANCE_FRAGMENT 2u /* from a worker, as in a flow hash */
#define BALANCE_AWAITED 2u  /* from the daemon: a first fragment, which later ones came before */
#define BALANCE_EARLY 4u    /* likewise: one of those, whose flow is not known yet */

/* Where a packet's innermost frame is, which spares `strip` a parse; or 0 if that is not so simple.
 * Its contents start at the lower 15 bits, and its MACs at the upper 16. */
#define INNER_FRAME_IS_IP 0x8000u
#define INNER_FRAME_MACS_SHIFT 16

/* What a worker says of each packet for dedup, for groups and for strip. */
struct signature {
    uint32_t digest[3]; /* the same for all copies of a packet */
    uint32_t balance_hash;
    uint32_t inner_frame;
};

#define FLOW_REQUEST_KEYS 1u
#define FLOW_REQUEST_SPLIT_STRINGS 2u
#define FLOW_REQUEST_NAMES 4u
#define FLOW_REQUEST_BY_VLAN 8u /* these two are from flow_key */
#define FLOW_REQUEST_BY_TUNNEL 16u
#define FLOW_REQUEST_CIPHERS 32u
#define FLOW_REQUEST_DIGESTS 64u
#define FLOW_REQUEST_BALANCE 128u
#define FLOW_REQUEST_INNER_FRAMES 256u
#define FLOW_REQUEST_SIGNATURES                                                                    \
    (FLOW_REQUEST_DIGESTS | FLOW_REQUEST_BALANCE | FLOW_REQUEST_INNER_FRAMES)
/* With either, the daemon may find a match itself, and must know what else a packet has met. */
#define FLOW_REQUEST_EXPRESSED (FLOW_REQUEST_SPLIT_STRINGS | FLOW_REQUEST_NAMES)

struct flow_request {
    uint64_t seed;        /* secret, so that no traffic can be made to collide */
    uint64_t rules;       /* those that have flows, or send to a group */
    uint64_t split_rules; /* those whose strings also match across TCP segments */
    uint64_t name_rules;  /* those that get the names which the daemon reads */
    uint32_t wants;       /* 0 if nothing of the above is wanted */
    uint32_t kinds;       /* a bit for each ENTRY_ kind in the lists of the rules that get names */
};

#endif
