#include "flow/names/quic_keys.h"

#include <nettle/hkdf.h>
#include <string.h>

#include "flow/device/name_hash.h"

#define SALT_BYTES 20

static const char *salt_of(uint32_t version)
{
    if (version == QUIC_VERSION_1 || version >= QUIC_DRAFT(33))
        return "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";
    if (version == QUIC_VERSION_2)
        return "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9";
    if (version < QUIC_DRAFT(29))
        return "\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02";
    return "\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99";
}

/* TLS 1.3's HKDF-Expand-Label, with no context. The label is in two parts. */
static void expand(struct hmac_sha256_ctx *hmac, const char *prefix, const char *name, size_t size,
                   uint8_t *result)
{
    uint8_t info[32] = {0, (uint8_t)size};
    char *label = (char *)info + 3;
    info[2] = (uint8_t)(stpcpy(stpcpy(stpcpy(label, "tls13 "), prefix), name) - label);
    hkdf_expand(hmac, (nettle_hash_update_func *)hmac_sha256_update,
                (nettle_hash_digest_func *)hmac_sha256_digest, SHA256_DIGEST_SIZE, 4u + info[2],
                info, size, result);
}

void quic_derive_secret(struct quic_secret *secret, uint32_t version, const struct quic_id *id)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    secret->is_version_2 = version == QUIC_VERSION_2;
    hmac_sha256_set_key(&secret->hmac, SALT_BYTES, (const uint8_t *)salt_of(version));
    hmac_sha256_update(&secret->hmac, id->size, id->bytes);
    hmac_sha256_digest(&secret->hmac, sizeof digest, digest);
    hmac_sha256_set_key(&secret->hmac, sizeof digest, digest);
    expand(&secret->hmac, "client ", "in", sizeof digest, digest);
    hmac_sha256_set_key(&secret->hmac, sizeof digest, digest);
}

void quic_derive_key(struct quic_secret *secret, const char *name, size_t size, uint8_t *key)
{
    expand(&secret->hmac, secret->is_version_2 ? "quicv2 " : "quic ", name, size, key);
}
