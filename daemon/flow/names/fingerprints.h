/* Fingerprints of a TLS handshake: a client's JA3 and JA4, and a certificate's SHA-1. */
#pragma once

#include "flow/names/listener.h"

#define FINGERPRINT_KINDS (1u << ENTRY_JA3 | 1u << ENTRY_JA4)

/* As a list's key: the kind, and then the text in lower case. */
struct fingerprint {
    uint32_t size;
    uint8_t key[1 + 40 + 1];
};

/* JA4's letters for them. */
enum carrier {
    CARRIER_TCP = 't',
    CARRIER_QUIC = 'q',
    CARRIER_DTLS = 'd',
};

/* Of a whole ClientHello's body, those of the `kinds`. Returns how many it has made, which is 0 for
 * a malformed one. */
unsigned fingerprint_hello(const uint8_t *body, uint32_t size, enum carrier carrier, uint32_t kinds,
                           struct fingerprint fingerprints[2]);

struct fingerprint fingerprint_certificate(const uint8_t *certificate, uint32_t size);
