#include "flow/names/quic.h"

#include <nettle/aes.h>
#include <nettle/gcm.h>
#include <nettle/hkdf.h>
#include <nettle/hmac.h>
#include <string.h>

#include "flow/device/name_hash.h"

#define SALT_BYTES 20
#define NUMBER_MOST_BYTES 4
#define RESERVED_BITS 0x0c

enum frame_type {
    FRAME_PADDING,
    FRAME_PING,
    FRAME_ACK,
    FRAME_ACK_WITH_ECN,
    FRAME_CRYPTO = 6,
};

static const struct version {
    const char *salt;
    const char *key_label;
    const char *iv_label;
    const char *header_label;
} version_1 = {"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a",
               "quic key", "quic iv", "quic hp"},
  version_2 = {"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9",
               "quicv2 key", "quicv2 iv", "quicv2 hp"},
  draft_29 = {"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99",
              "quic key", "quic iv", "quic hp"};

/* NULL if there are not so many. */
static const uint8_t *take(struct quic_cursor *cursor, uint64_t size)
{
    cursor->has_failed |= size > cursor->size;
    if (cursor->has_failed)
        return NULL;
    cursor->size -= (uint32_t)size;
    cursor->at += size;
    return cursor->at - size;
}

/* Its top two bits say how long it is. */
static uint64_t take_number(struct quic_cursor *cursor)
{
    unsigned size = cursor->size ? 1u << (*cursor->at >> 6) : 1;
    const uint8_t *bytes = take(cursor, size);
    uint64_t number = bytes ? bytes[0] & 0x3f : 0;
    for (unsigned i = 1; bytes && i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static void take_id(struct quic_cursor *cursor, struct quic_id *id)
{
    *id = (struct quic_id){0};
    const uint8_t *size = take(cursor, 1);
    cursor->has_failed |= size && *size > QUIC_ID_MOST_BYTES;
    if (size && take(cursor, *size))
        memcpy(id, size, 1u + *size);
}

bool quic_parse(const uint8_t *bytes, uint32_t size, struct quic_packet *packet)
{
    struct quic_cursor cursor = {bytes, MIN(size, QUIC_PACKET_MOST_BYTES), false};
    if (!quic_is_initial(bytes, size))
        return false;
    /* The first byte and the version, the two IDs, and a token. */
    take(&cursor, 5);
    take_id(&cursor, &packet->destination);
    take_id(&cursor, &(struct quic_id){0});
    take(&cursor, take_number(&cursor));
    uint64_t length = take_number(&cursor);
    packet->bytes = bytes;
    packet->number_at = (uint32_t)(cursor.at - bytes);
    packet->size = packet->number_at + (uint32_t)length;
    return take(&cursor, length) && length >= NUMBER_MOST_BYTES + AES_BLOCK_SIZE;
}

/* TLS 1.3's HKDF-Expand-Label, with no context. */
static void expand(struct hmac_sha256_ctx *secret, const char *label, size_t size, uint8_t *result)
{
    uint8_t info[32] = {0, (uint8_t)size};
    char *end = stpcpy(stpcpy((char *)info + 3, "tls13 "), label);
    info[2] = (uint8_t)(end - (char *)info - 3);
    hkdf_expand(secret, (nettle_hash_update_func *)hmac_sha256_update,
                (nettle_hash_digest_func *)hmac_sha256_digest, SHA256_DIGEST_SIZE, 4u + info[2],
                info, size, result);
}

static void derive_client_secret(const struct version *version, const struct quic_id *id,
                                 struct hmac_sha256_ctx *secret)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_set_key(secret, SALT_BYTES, (const uint8_t *)version->salt);
    hmac_sha256_update(secret, id->size, id->bytes);
    hmac_sha256_digest(secret, sizeof digest, digest);
    hmac_sha256_set_key(secret, sizeof digest, digest);
    expand(secret, "client in", sizeof digest, digest);
    hmac_sha256_set_key(secret, sizeof digest, digest);
}

/* The number with those low bits that is nearest to the expected one. */
static uint64_t widen(uint64_t low, unsigned bits, uint64_t expected)
{
    uint64_t span = UINT64_C(1) << bits;
    uint64_t number = (expected & ~(span - 1)) | low;
    if (number + span / 2 <= expected)
        return number + span;
    return number > expected + span / 2 && number >= span ? number - span : number;
}

bool quic_decrypt(const struct quic_packet *packet, const struct quic_id *id, uint64_t *next_number,
                  uint8_t *frames, uint32_t *frames_size)
{
    uint32_t version_number = gpucap_read_32(packet->bytes + 1);
    const struct version *version = version_number == QUIC_VERSION_1   ? &version_1
                                    : version_number == QUIC_VERSION_2 ? &version_2
                                                                       : &draft_29;
    struct hmac_sha256_ctx secret;
    struct aes128_ctx aes;
    uint8_t key[AES128_KEY_SIZE];
    uint8_t mask[AES_BLOCK_SIZE];
    derive_client_secret(version, id, &secret);
    expand(&secret, version->header_label, sizeof key, key);
    aes128_set_encrypt_key(&aes, key);
    aes128_encrypt(&aes, sizeof mask, mask, packet->bytes + packet->number_at + NUMBER_MOST_BYTES);

    /* The header in clear is put where the frames will be. Most wrong keys fail on its first byte.
     */
    uint8_t *header = memcpy(frames, packet->bytes, packet->number_at + NUMBER_MOST_BYTES);
    header[0] ^= mask[0] & 0x0f;
    if (header[0] & RESERVED_BITS)
        return false;
    unsigned number_size = 1 + (header[0] & 3u);
    uint64_t number = 0;
    for (unsigned i = 0; i < number_size; i++)
        number = number << 8 | (header[packet->number_at + i] ^= mask[1 + i]);
    number = widen(number, 8 * number_size, *next_number);

    struct gcm_aes128_ctx gcm;
    uint8_t nonce[GCM_IV_SIZE];
    uint8_t tag[GCM_DIGEST_SIZE];
    uint32_t header_size = packet->number_at + number_size;
    expand(&secret, version->key_label, sizeof key, key);
    expand(&secret, version->iv_label, sizeof nonce, nonce);
    for (size_t i = 0; i < sizeof number; i++)
        nonce[sizeof nonce - 1 - i] ^= (uint8_t)(number >> 8 * i);
    gcm_aes128_set_key(&gcm, key);
    gcm_aes128_set_iv(&gcm, sizeof nonce, nonce);
    gcm_aes128_update(&gcm, header_size, header);
    *frames_size = packet->size - header_size - GCM_DIGEST_SIZE;
    gcm_aes128_decrypt(&gcm, *frames_size, frames, packet->bytes + header_size);
    gcm_aes128_digest(&gcm, sizeof tag, tag);
    if (memcmp(tag, packet->bytes + packet->size - sizeof tag, sizeof tag) != 0)
        return false;
    *next_number = MAX(*next_number, number + 1);
    return true;
}

/* The largest number and the delay; then a count of ranges, and the first; then two numbers for
 * each of the others. */
static void pass_ack(struct quic_cursor *frames, bool has_ecn)
{
    take_number(frames);
    take_number(frames);
    for (uint64_t left = 1 + 2 * take_number(frames) + (has_ecn ? 3 : 0);
         left && !frames->has_failed; left--)
        take_number(frames);
}

bool quic_next_crypto(struct quic_cursor *frames, struct quic_crypto *crypto)
{
    for (;;) {
        while (frames->size && *frames->at == FRAME_PADDING)
            frames->at++, frames->size--;
        uint64_t type = take_number(frames);
        if (frames->has_failed || (type > FRAME_ACK_WITH_ECN && type != FRAME_CRYPTO))
            return false;
        if (type == FRAME_ACK || type == FRAME_ACK_WITH_ECN)
            pass_ack(frames, type == FRAME_ACK_WITH_ECN);
        if (type == FRAME_CRYPTO)
            break;
    }
    crypto->offset = take_number(frames);
    uint64_t size = take_number(frames);
    crypto->size = (uint32_t)size;
    crypto->bytes = take(frames, size);
    return crypto->bytes;
}
