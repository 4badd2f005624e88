/* Reads the names in one direction of a TCP connection, given its bytes in order and cut anywhere.
 */
#pragma once

#include "base/common.h"
#include "flow/names/listener.h"
#include "lists/device/dns.h"

/* A DNS message of any size fits. */
#define READER_PENDING_MOST_BYTES (65 * KIB)
#define HEARD_NAMES 24

enum reader_state {
    READER_UNKNOWN,  /* it met what it cannot read */
    READER_FINISHED, /* no more names can come */
    READER_ANY,      /* between messages, where any protocol may begin */
    READER_DNS,
    READER_TLS,
    READER_SOCKS,
    READER_HTTP_REQUEST,
    READER_HTTP_HEADER,
    READER_HTTP_CHUNK,
    READER_HTTP_TRAILER,
    READER_HTTP2_FRAME,
    READER_HTTP2_BLOCK,
    READER_STATES,
};

/* The two parts of a URL, which come in either order. */
struct request {
    struct name host;
    uint32_t target_size; /* 0 until it has come */
    uint8_t target[];
};

struct reader {
    uint32_t next; /* the sequence number that it wants; further on, if it is passing over a body */
    uint8_t state;
    bool is_dns;   /* by the ports */
    uint8_t flags; /* from here to `dns`, they are the protocol's own */
    uint8_t padding;
    uint32_t left;
    uint16_t record_left;
    struct dns_cursor dns;
    uint32_t name_count; /* that the pending bytes have given already */
    uint32_t pending_size;
    uint8_t *pending;        /* the start of what it cannot get past yet */
    struct request *request; /* what is known of its URL; or NULL */
    struct nghttp2_hd_inflater *inflater;
    void *allocator; /* the inflater's */
};

/* The latest names of a connection, by their places, so that none is heard twice. */
struct heard {
    uint32_t count;
    uint32_t places[HEARD_NAMES];
};

struct reading {
    struct listener *listener;
    struct heard *heard;
    bool is_alone; /* all that the reader has had is from this packet, so a name counts again */

    /* For a step. */
    struct reader *reader;
    uint32_t position;
    uint32_t name_count;
};

static inline struct reader reader_at(uint32_t sequence, bool is_dns)
{
    return (struct reader){sequence, READER_ANY, .is_dns = is_dns};
}

static inline bool reader_is_alive(const struct reader *reader)
{
    return reader->state > READER_FINISHED;
}

static inline uint32_t reader_held_bytes(const struct reader *reader)
{
    return reader->pending_size + (reader->request ? reader->request->target_size : 0);
}

/* Whether a name would be lost with it. */
bool reader_is_midway(const struct reader *reader);

/* The bytes start at `next`. */
void reader_feed(struct reader *reader, struct reading *reading, const uint8_t *bytes,
                 uint32_t size);

/* Leaves it READER_UNKNOWN. */
void reader_clear(struct reader *reader, struct meter *meter);
