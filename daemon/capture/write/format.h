/* How records become the bytes of a capture. */
#pragma once

#include "block/interfaces.h"
#include "block/sink.h"
#include "capture/write/record.h"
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

/* What a format needs to know, and what it remembers. */
struct encoding {
    const char *path;
    struct supply supply; /* its snaplen is the capture's */
    const struct sink *sink;
    uint64_t started_ns;
    bool nanoseconds;
    bool warn_of_lost_digits;
    bool warned_of_wrap;
    uint64_t lost_before;  /* the next record, besides what that says */
    size_t reserved_bytes; /* the most that another description and the trailer may take */
    unsigned described;    /* interfaces, in this section */
    uint16_t numbers[MAX_INTERFACES]; /* each one's in the section, plus one; else 0 */
    int64_t shown_second;             /* the text format's, with its text */
    char shown_time[16];
};

/* Each writes at `to` and returns the size. Only `record` and `record_size` must be there. */
struct format {
    size_t (*header)(struct encoding *encoding, uint8_t *to);
    /* Comes before the first record from an interface that has no number. */
    size_t (*describe)(struct encoding *encoding, unsigned interface, uint8_t *to);
    size_t (*record)(struct encoding *encoding, const struct record *record, uint8_t *to);
    size_t (*trailer)(struct encoding *encoding, uint8_t *to);
    /* Of the one that was written at `at`. */
    size_t (*record_size)(const uint8_t *at);
    /* A record takes at most this, besides its packet and its comment. */
    size_t record_overhead;
};

extern const struct format format_pcap;
extern const struct format format_pcapng;
extern const struct format format_text;

/* A BLOCK_NOTICE, for a live reader. */
size_t format_pcapng_notice(uint64_t lost, bool is_last, uint8_t *to);
