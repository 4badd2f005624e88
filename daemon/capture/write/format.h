/* How packets become the bytes of a capture. */
#pragma once

#include "block/interfaces.h"
#include "block/sink.h"
#include "config/settings.h"

/* No function of a format writes more than this at once. */
#define FORMAT_MAX_BYTES (MAX_PACKET_BYTES + 8 * KIB)

/* What a writer's packets are. */
struct supply {
    const struct interfaces *interfaces;
    struct link link; /* of all of them, if the format has only one */
    uint32_t ports;   /* a bit for each interface that every file should describe */
    bool is_relayed;  /* they are live, though they come as a file */
};

struct record {
    struct packet packet;
    uint32_t interface;
    uint32_t comment_size;
    const char *comment;
};

/* For a mask. The highest bit stands for all the interfaces from there on. */
#define LAST_INTERFACE_BIT 63

static inline uint64_t interface_bit(uint32_t interface)
{
    return UINT64_C(1) << MIN(interface, LAST_INTERFACE_BIT);
}

/* How a capture's packets wait in a spool, before it is known which file they go to. It never
 * changes, so any thread may use it. */
struct record_layout {
    const struct record_coding *coding;
    uint32_t snaplen;
    bool nanoseconds;
    bool has_comments;
};

/* Each returns the record's size in a spool. */
struct record_coding {
    size_t (*measure)(const struct record *record);
    size_t (*encode)(const struct record_layout *layout, const struct record *record, uint8_t *to);
    size_t (*decode)(const struct record_layout *layout, const uint8_t *at, struct record *record);
};

extern const struct record_coding coding_pcapng;

/* What a format needs to know, and what it remembers. */
struct encoding {
    const char *path;
    struct supply supply;
    struct record_layout layout;
    const struct sink *sink;
    uint64_t started_ns;
    uint64_t verbatim;     /* the interfaces whose records need not be rewritten for this file */
    uint64_t lost_before;  /* the next record */
    size_t reserved_bytes; /* the most that a description, a drop count and the trailer may take */
    unsigned described;    /* interfaces, in this section */
    uint16_t numbers[MAX_INTERFACES]; /* each one's in the section, plus one; else 0 */
    uint32_t link_type;               /* of the last of those, for tcpdump */
    int64_t shown_second;             /* the text format's, with its text */
    char shown_time[16];
};

/* Each function writes at `to` and returns the size. Only the first two fields must be there. */
struct format {
    const struct record_coding *coding;
    /* Of the one that was written at `at`. */
    size_t (*record_size)(const uint8_t *at);
    size_t (*header)(struct encoding *encoding, uint8_t *to);
    /* Comes before the first record from an interface that has no number. A format that has this
     * also has drop counts. */
    size_t (*describe)(struct encoding *encoding, unsigned interface, uint8_t *to);
    /* For a record that is not verbatim, or that follows a loss. */
    size_t (*rewrite)(struct encoding *encoding, const struct record *record, uint8_t *to);
    size_t (*trailer)(struct encoding *encoding, uint8_t *to);
};

extern const struct format format_pcap;
extern const struct format format_pcapng;
extern const struct format format_tcpdump;
extern const struct format format_text;

/* A BLOCK_NOTICE, for a live reader. */
size_t format_pcapng_notice(uint64_t lost, bool is_last, uint8_t *to);
