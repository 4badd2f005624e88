#include "flow/cipher/cipher.h"

#include <netinet/in.h>
#include <string.h>

#include "flow/cipher/framing.h"
#include "flow/connection.h"
#include "flow/device/handshake.h"

/* Sequence numbers wrap around, so no more than this is known to be encrypted. */
#define KNOWN_MOST_BYTES (1u << 30)
#define QUIC_DESTINATION_AT 5
#define QUIC_ID_MOST_BYTES 20
/* As much of a short header's connection ID as the flow metadata has. */
#define QUIC_ID_SEEN_BYTES 3

static struct cipher_segment read_payload(const struct block_view *view, uint32_t index,
                                          const struct flow_metadata *metadata)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    return (struct cipher_segment){packet.data + layers.payload, layers.payload_size,
                                   metadata->sequence + !!(metadata->flags & METADATA_SYN),
                                   !!(metadata->flags & METADATA_REVERSED)};
}

/* A long header names the ID by which the other side is to address this one. */
static void greet_in_quic(struct cipher *cipher, struct cipher_segment datagram)
{
    if (!quic_is_known(datagram.data, datagram.size))
        return;
    uint32_t at = QUIC_DESTINATION_AT + 1u + datagram.data[QUIC_DESTINATION_AT];
    if (datagram.data[QUIC_DESTINATION_AT] > QUIC_ID_MOST_BYTES || at >= datagram.size ||
        datagram.data[at] > MIN(QUIC_ID_MOST_BYTES, datagram.size - at - 1))
        return;
    struct cipher_side *side = &cipher->sides[datagram.side];
    cipher->protocol = CIPHER_QUIC;
    side->has_greeted = true;
    side->header_size = MIN(datagram.data[at], QUIC_ID_SEEN_BYTES);
    memcpy(side->header, datagram.data + at + 1, side->header_size);
    cipher->is_settled = cipher->sides[!datagram.side].has_greeted;
}

/* Other protocols may share QUIC's ports. So a short header must have the ID that is expected, or
 * if there is none, its fixed bit. The first to have a new ID is kept. */
static bool is_short_header(struct cipher *cipher, const struct flow_metadata *metadata)
{
    struct cipher_side *receiver = &cipher->sides[!(metadata->flags & METADATA_REVERSED)];
    uint32_t start = metadata->sequence;
    uint8_t id[QUIC_ID_SEEN_BYTES] = {(uint8_t)(start >> 16), (uint8_t)(start >> 8),
                                      (uint8_t)start};
    bool is_fixed = start >> 30 == 1;
    if (!cipher->is_settled || !start || start >> 31)
        return false;
    if (memcmp(id, receiver->header, receiver->header_size) == 0)
        return is_fixed || receiver->header_size == sizeof id;
    if (is_fixed)
        memcpy(receiver->header, id, sizeof id);
    return false;
}

static void greet_in_tcp(struct cipher *cipher, const struct flow *flow,
                         struct cipher_segment segment)
{
    struct cipher_side *side = &cipher->sides[segment.side];
    bool is_ssh = ssh_is_banner(segment.data, segment.size);
    bool is_known = side->has_greeted && side->phase != PHASE_CLEAR;
    /* It is sent again, or is a second hello. */
    if (is_known && side->next - segment.sequence + RESEND_WINDOW_BYTES < 2 * RESEND_WINDOW_BYTES)
        return;
    if (side->has_greeted || (cipher->protocol == CIPHER_SSH) != is_ssh)
        *cipher = (struct cipher){.protocol = is_ssh ? CIPHER_SSH : CIPHER_TLS};
    if (tls_is_hello(segment.data, segment.size))
        cipher->client =
            (uint8_t)(segment.side ^ (segment.data[TLS_RECORD_HEADER_BYTES] == TLS_SERVER_HELLO));
    side->has_greeted = true;
    cipher_begin_at(side, segment.sequence, is_ssh ? PHASE_BANNER : PHASE_FRAMED);
    cipher->began_at_once |= segment.sequence - flow->first_sequences[segment.side] <= 1;
}

/* One side's word counts only where the other is not mirrored at all, and only at the start:
 * further on, a greeting could be part of a file that is sent in clear. */
static bool is_sure(const struct cipher *cipher, const struct flow *flow, unsigned side)
{
    return cipher->sides[side].has_greeted &&
           (cipher->sides[!side].has_greeted ||
            (cipher->began_at_once && !(flow->state & (FLOW_SENT_SYN | FLOW_SENT_OTHER) << !side)));
}

static bool is_encrypted(const struct cipher_side *side, uint32_t sequence, uint32_t size)
{
    return sequence - side->from <= side->next - side->from && size <= side->next - sequence;
}

static bool take_segment(struct cipher *cipher, const struct flow *flow,
                         const struct block_view *view, uint32_t index,
                         const struct flow_metadata *metadata)
{
    unsigned number = !!(metadata->flags & METADATA_REVERSED);
    struct cipher_side *side = &cipher->sides[number];
    uint32_t size = metadata->flags >> METADATA_SIZE_SHIFT;
    bool greets = metadata->flags & METADATA_GREETS;
    /* What follows a connection's end may belong to a new one, whose SYN was missed. */
    if (connection_is_closed(flow))
        *cipher = (struct cipher){.sides = {{.phase = PHASE_CLEAR}, {.phase = PHASE_CLEAR}}};
    if (!size || (side->phase == PHASE_CLEAR && !greets))
        return false;
    if (greets || !is_encrypted(side, metadata->sequence, size)) {
        struct cipher_segment segment = read_payload(view, index, metadata);
        if (greets)
            greet_in_tcp(cipher, flow, segment);
        (cipher->protocol == CIPHER_SSH ? cipher_read_ssh : cipher_read_tls)(cipher, segment);
        side->from = side->next - MIN(side->next - side->from, KNOWN_MOST_BYTES);
    }
    return !(metadata->flags & (METADATA_GREETS | METADATA_SYN | METADATA_FIN | METADATA_RST)) &&
           is_encrypted(side, metadata->sequence, size) && is_sure(cipher, flow, number);
}

bool cipher_take(struct flow_table *table, struct flow *flow, const struct block_view *view,
                 uint32_t index, const struct flow_metadata *metadata)
{
    struct extension *extension = flow_extension(flow, EXTENSION_CIPHER);
    if (!extension &&
        (extension = flow_add_extension(table, flow, EXTENSION_CIPHER, sizeof(struct cipher))))
        *(struct cipher *)extension->data = (struct cipher){0};
    if (!extension)
        return false;
    struct cipher *cipher = (struct cipher *)extension->data;
    if (flow_key_protocol(&flow->key) == IPPROTO_TCP)
        return take_segment(cipher, flow, view, index, metadata);
    if (metadata->flags & METADATA_GREETS)
        greet_in_quic(cipher, read_payload(view, index, metadata));
    return is_short_header(cipher, metadata);
}
