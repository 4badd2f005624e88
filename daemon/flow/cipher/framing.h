/* What is known of a flow's encryption, and the readers of each protocol's framing. */
#pragma once

#include "base/common.h"

#define CIPHER_HEADER_BYTES 6

struct cipher_side {
    /* In TCP, the bytes from `from` up to `next` are encrypted data. A header starts at `next`. */
    uint32_t from;
    uint32_t next;
    uint16_t flight_bytes; /* of TLS's encrypted records that were taken for the handshake */
    uint8_t header[CIPHER_HEADER_BYTES]; /* in QUIC, the start of the ID that it is sent to by */
    uint8_t header_size;
    enum __attribute__((packed)) cipher_phase {
        PHASE_UNKNOWN,
        PHASE_BANNER,
        PHASE_FRAMED,
        PHASE_GUESSED,     /* a search has found one header */
        PHASE_UNCONFIRMED, /* and the next has yet to bear that out */
        PHASE_NEW_KEYS,    /* these two are SSH's, after which no header can be read */
        PHASE_OPAQUE,
        PHASE_CLEAR,
    } phase;
    bool has_greeted;
};

struct cipher {
    struct cipher_side sides[2];
    enum __attribute__((packed)) {
        CIPHER_TLS,
        CIPHER_QUIC,
        CIPHER_SSH
    } protocol;
    uint8_t client;     /* TLS's side */
    bool began_at_once; /* a side greeted with its first bytes */
    bool is_settled;    /* the handshake is over */
};

struct cipher_segment {
    const uint8_t *data;
    uint32_t size;
    uint32_t sequence;
    unsigned side;
};

/* Returns whether the segment has completed the side's header. */
static inline bool cipher_fill_header(struct cipher_side *side, struct cipher_segment segment)
{
    for (uint32_t at; side->header_size < CIPHER_HEADER_BYTES &&
                      (at = side->next + side->header_size - segment.sequence) < segment.size;)
        side->header[side->header_size++] = segment.data[at];
    return side->header_size == CIPHER_HEADER_BYTES;
}

/* Whether the segment starts beyond a header that has not been seen. */
static inline bool cipher_has_gap(const struct cipher_side *side, struct cipher_segment segment)
{
    return side->phase == PHASE_UNKNOWN ||
           (int32_t)(segment.sequence - side->next - side->header_size) > 0;
}

static inline void cipher_begin_at(struct cipher_side *side, uint32_t sequence,
                                   enum cipher_phase phase)
{
    side->from = side->next = sequence;
    side->header_size = 0;
    side->phase = phase;
}

/* Each moves the side's `from` and `next` on. */
void cipher_read_tls(struct cipher *cipher, struct cipher_segment segment);
void cipher_read_ssh(struct cipher *cipher, struct cipher_segment segment);
