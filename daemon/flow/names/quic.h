/* Opens a QUIC client's Initial packets, and reads their frames, by RFC 9000 and 9001. */
#pragma once

#include "flow/names/quic_keys.h"

#define QUIC_PACKET_MOST_BYTES (64 * KIB)

struct quic_packet {
    const uint8_t *bytes;
    uint32_t size;
    uint32_t number_at;
    struct quic_id destination;
};

/* Returns whether the bytes start with a whole Initial packet. */
bool quic_parse(const uint8_t *bytes, uint32_t size, struct quic_packet *packet);

/* Returns whether that ID's keys open it. `frames` has room for the packet. `next_number` is the
 * packet number to expect, which it moves on. */
bool quic_decrypt(const struct quic_packet *packet, const struct quic_id *id, uint64_t *next_number,
                  uint8_t *frames, uint32_t *frames_size);

/* What is left to read. It fails for good at the first read past its end. */
struct quic_cursor {
    const uint8_t *at;
    uint32_t size;
    bool has_failed;
};

struct quic_crypto {
    uint64_t offset;
    const uint8_t *bytes;
    uint32_t size;
};

/* Returns whether the frames have another of the type CRYPTO. */
bool quic_next_crypto(struct quic_cursor *frames, struct quic_crypto *crypto);
