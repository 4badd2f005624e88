/* The connections of a PCAP-over-IP server, and how far each has come in its stream of records.
 * Places count that stream's bytes. One thread. */
#pragma once

#include "capture/write/format.h"

#define PCAP_READERS_MOST 8

struct pcap_reader {
    int fd;
    char peer[64];
    uint64_t start;
    uint64_t written; /* to its socket */
    uint64_t acknowledged;
    bool is_behind; /* it has had to skip, which has been logged */
    uint8_t *owed;  /* the header, or the rest of a record, which comes before `written` */
    size_t owed_size;
};

struct pcap_readers {
    const char *place; /* for messages */
    int listener;
    bool is_live; /* a file waits for its readers, and no reader skips */
    struct bytes header;
    unsigned count;
    struct pcap_reader list[PCAP_READERS_MOST];
    uint64_t tail; /* what lies before this has been sent or lost */
};

/* What has become of the records from the tail on. */
struct pcap_progress {
    size_t size_bytes;
    uint64_t sent;
    uint64_t skipped;
    uint64_t unread; /* their readers have left */
};

/* New readers start after the `size_bytes` that are waiting, or from a file at the tail. */
void pcap_readers_accept(struct pcap_readers *readers, size_t size_bytes);

/* Sends what it can of the records from the tail on, and moves the tail. A reader skips once it is
 * `lag_bytes` behind another. If nothing moves, it waits for a moment. */
struct pcap_progress pcap_readers_serve(struct pcap_readers *readers, const uint8_t *records,
                                        size_t size_bytes, size_t lag_bytes);

void pcap_readers_close(struct pcap_readers *readers);
