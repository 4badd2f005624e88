/* Follows SSH's clear packets up to NEWKEYS, after which all that a side sends is encrypted. */
#include <string.h>

#include <gpucap/walk.h>

#include "flow/cipher/framing.h"

#define SSH_SERVICE_REQUEST 5
#define SSH_EXT_INFO 7
#define SSH_NEWKEYS 21
#define LENGTH_BYTES 4
#define PACKET_LEAST_BYTES 12
#define PACKET_MOST_BYTES (256 * KIB)
#define REACH_BYTES (64 * MIB)

/* The two may have agreed on no cipher. Each message that can follow NEWKEYS starts with a small
 * number. */
static bool starts_in_clear(const struct cipher_side *side, struct cipher_segment segment)
{
    uint32_t at = side->next - segment.sequence;
    if (at >= segment.size || segment.size - at < PACKET_LEAST_BYTES)
        return false;
    const uint8_t *message = segment.data + at + LENGTH_BYTES + 1;
    return *message >= SSH_SERVICE_REQUEST && *message <= SSH_EXT_INFO &&
           gpucap_read_32(message + 1) <= UINT8_MAX;
}

static void read_banner(struct cipher_side *side, struct cipher_segment segment)
{
    uint32_t at = side->next - segment.sequence;
    if (at >= segment.size)
        return;
    const uint8_t *end = memchr(segment.data + at, '\n', segment.size - at);
    cipher_begin_at(side,
                    segment.sequence + (end ? (uint32_t)(end + 1 - segment.data) : segment.size),
                    end ? PHASE_FRAMED : PHASE_BANNER);
}

static void read_packets(struct cipher_side *side, struct cipher_segment segment)
{
    while (side->phase == PHASE_FRAMED && cipher_fill_header(side, segment)) {
        uint32_t size = gpucap_read_32(side->header);
        bool is_packet = size >= PACKET_LEAST_BYTES && size <= PACKET_MOST_BYTES;
        bool is_last = side->header[LENGTH_BYTES + 1] == SSH_NEWKEYS;
        cipher_begin_at(side, side->next + LENGTH_BYTES + size,
                        !is_packet ? PHASE_CLEAR
                        : is_last  ? PHASE_NEW_KEYS
                                   : PHASE_FRAMED);
    }
}

void cipher_read_ssh(struct cipher *cipher, struct cipher_segment segment)
{
    static const uint8_t new_keys[] = {0, 0, 0, PACKET_LEAST_BYTES, 10, SSH_NEWKEYS};

    struct cipher_side *side = &cipher->sides[segment.side];
    const uint8_t *found;
    if (side->phase <= PHASE_FRAMED && side->has_greeted && cipher_has_gap(side, segment) &&
        (found = memmem(segment.data, segment.size, new_keys, sizeof new_keys)))
        cipher_begin_at(side, segment.sequence + (uint32_t)(found - segment.data), PHASE_FRAMED);
    if (side->phase == PHASE_BANNER)
        read_banner(side, segment);
    read_packets(side, segment);

    uint32_t end = segment.sequence + segment.size;
    if (end - side->next - 1 >= REACH_BYTES)
        return;
    if (side->phase == PHASE_NEW_KEYS)
        side->phase = starts_in_clear(side, segment) ? PHASE_CLEAR : PHASE_OPAQUE;
    if (side->phase == PHASE_OPAQUE)
        side->next = end;
}
