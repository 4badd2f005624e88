#pragma once

#include "base/common.h"

/* A view of one packet whose bytes belong to someone else. */
struct packet {
    const uint8_t *data;
    uint32_t size;        /* bytes present */
    uint32_t wire_length; /* before any snaplen cut it */
    uint64_t time_ns;     /* since 1970 */
};

#define COMMENT_MAX_BYTES 4200 /* room for the names of all the rules */

/* What a sink is told about a packet. */
struct packet_metadata {
    uint64_t rules; /* a bit for each of the names that make up its comment */
    uint32_t interface;
    union {
        uint32_t inner_frame; /* as in a signature */
        uint32_t network; /* of a stripped fragment: a hash of the tags and tunnels it has lost */
    };
};

#define LINK_TYPE_ETHERNET 1

/* What a source's packets start with. */
struct link {
    int dlt;          /* libpcap's number for it on this host */
    uint32_t type;    /* its number in capture files */
    uint32_t flags;   /* the rest of a pcap header's link word, which tells of checksums */
    uint32_t snaplen; /* no packet is larger */
};
