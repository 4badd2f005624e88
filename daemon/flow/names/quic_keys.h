/* The keys of a QUIC client's Initial packets, by RFC 9001 and 9369. They follow from the
 * destination connection ID of the first, so anyone on the path can derive them. */
#pragma once

#include <nettle/hmac.h>

#include "base/common.h"

#define QUIC_ID_MOST_BYTES 20

struct quic_id {
    uint8_t size;
    uint8_t bytes[QUIC_ID_MOST_BYTES]; /* zeros after the ID */
};

struct quic_secret {
    bool is_version_2;
    struct hmac_sha256_ctx hmac;
};

/* For a version that quic_is_initial knows. */
void quic_derive_secret(struct quic_secret *secret, uint32_t version, const struct quic_id *id);

/* `name` is "key", "iv", or "hp" for the header's protection. */
void quic_derive_key(struct quic_secret *secret, const char *name, size_t size, uint8_t *key);
