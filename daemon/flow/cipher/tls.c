/* Follows TLS from record to record, so that any that is not application data is kept. */
#include <string.h>

#include "flow/cipher/framing.h"
#include "flow/device/handshake.h"

#define TLS_APPLICATION_DATA 23
#define TLS_HEARTBEAT 24
#define RECORD_MOST_BYTES (16384 + 2048)
/* TLS 1.3's last flights look like application data. They end with the client's Finished, which has
 * one of two sizes; where that is not seen, after this much. */
#define FLIGHT_MOST_BYTES 16384
#define FINISHED_SHA256_BYTES (TLS_RECORD_HEADER_BYTES + 53)
#define FINISHED_SHA384_BYTES (TLS_RECORD_HEADER_BYTES + 69)

static bool is_record(const uint8_t *header)
{
    return header[0] >= TLS_CHANGE_CIPHER_SPEC && header[0] <= TLS_HEARTBEAT && header[1] == 3 &&
           header[2] <= 4 && gpucap_read_16(header + 3) <= RECORD_MOST_BYTES;
}

static void find_record(struct cipher_side *side, struct cipher_segment segment)
{
    static const uint8_t start[] = {TLS_APPLICATION_DATA, 3};
    const uint8_t *end = segment.data + segment.size;
    for (const uint8_t *at = segment.data;
         (at = memmem(at, (size_t)(end - at), start, sizeof start)) &&
         end - at >= TLS_RECORD_HEADER_BYTES;
         at++) {
        if (!is_record(at))
            continue;
        cipher_begin_at(side, segment.sequence + (uint32_t)(at - segment.data), PHASE_GUESSED);
        return;
    }
}

/* Returns whether the record is encrypted data. */
static bool take_record(struct cipher *cipher, unsigned number, uint32_t size)
{
    struct cipher_side *side = &cipher->sides[number];
    uint8_t message = side->header[TLS_RECORD_HEADER_BYTES];
    bool has_answer = cipher->sides[!cipher->client].has_greeted;
    /* Only before version 1.3 is any message but a hello sent as a handshake record. */
    if (side->header[0] == TLS_HANDSHAKE && has_answer)
        cipher->is_settled |= message != TLS_CLIENT_HELLO && message != TLS_SERVER_HELLO;
    if (side->header[0] != TLS_APPLICATION_DATA)
        return false;
    if (cipher->is_settled)
        return true;
    side->flight_bytes += (uint16_t)size;
    cipher->is_settled = side->flight_bytes > FLIGHT_MOST_BYTES ||
                         (number == cipher->client && has_answer &&
                          (size == FINISHED_SHA256_BYTES || size == FINISHED_SHA384_BYTES));
    return false;
}

void cipher_read_tls(struct cipher *cipher, struct cipher_segment segment)
{
    struct cipher_side *side = &cipher->sides[segment.side];
    /* A server that has not said hello may be answering in clear. */
    bool speaks_tls = side->has_greeted || segment.side == cipher->client;
    if (side->phase != PHASE_CLEAR && speaks_tls && cipher_has_gap(side, segment))
        find_record(side, segment);
    while (side->phase >= PHASE_FRAMED && side->phase <= PHASE_UNCONFIRMED &&
           cipher_fill_header(side, segment)) {
        if (!is_record(side->header)) {
            cipher_begin_at(side, side->next,
                            side->phase == PHASE_FRAMED ? PHASE_CLEAR : PHASE_UNKNOWN);
            return;
        }
        uint32_t size = TLS_RECORD_HEADER_BYTES + gpucap_read_16(side->header + 3);
        side->phase = side->phase == PHASE_GUESSED ? PHASE_UNCONFIRMED : PHASE_FRAMED;
        side->header_size = 0;
        side->next += size;
        if (side->phase != PHASE_FRAMED || !take_record(cipher, segment.side, size))
            side->from = side->next;
    }
}
