#include "flow/names/quic.h"

#include <nettle/aes.h>
#include <nettle/gcm.h>
#include <string.h>

#include "flow/device/name_hash.h"

#define NUMBER_MOST_BYTES 4
#define RESERVED_BITS 0x0c

enum frame_type {
    FRAME_PADDING,
    FRAME_PING,
    FRAME_ACK,
    FRAME_ACK_WITH_ECN,
    FRAME_CRYPTO = 6,
};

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
    struct quic_secret secret;
    struct aes128_ctx aes;
    uint8_t key[AES128_KEY_SIZE];
    uint8_t mask[AES_BLOCK_SIZE];
    quic_derive_secret(&secret, gpucap_read_32(packet->bytes + 1), id);
    quic_derive_key(&secret, "hp", sizeof key, key);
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
    quic_derive_key(&secret, "key", sizeof key, key);
    quic_derive_key(&secret, "iv", sizeof nonce, nonce);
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
        uint32_t padding = 0;
        while (frames->size - padding >= sizeof(uint64_t) &&
               !memcmp(frames->at + padding, &(uint64_t){0}, sizeof(uint64_t)))
            padding += sizeof(uint64_t);
        while (padding < frames->size && frames->at[padding] == FRAME_PADDING)
            padding++;
        take(frames, padding);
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
