/* Keeps DNS queries whose names are long enough to be carrying data, and reports each such question
 * as a record. A tunnel shows as many records with one domain.
 *
 *     gpucap -i eth1 --kernel dns_tunnel.c --record-size 64 --readonly --events dns.jsonl \
 *         -w tunnels.pcap
 *
 * It reads each query that starts a UDP datagram or a TCP segment. A compressed name is measured up
 * to its pointer. */
#include <gpucap/parse.h>
#include <gpucap/records.h>

#ifndef LONG_NAME
#define LONG_NAME 100
#endif
#ifndef LONG_LABEL
#define LONG_LABEL 50
#endif

#define TCP 6
#define HEADER_BYTES 12
#define POINTER 0xc0

struct finding {
    uint16_t type;
    uint8_t name_length;
    uint8_t longest_label;
    char domain[60]; /* the last two labels, as far as they fit */
};

/* Returns where the question at `at` ends, or 0 if it is not whole. */
OPEN_NET_DEVICE uint32_t read_question(OPEN_NET_GLOBAL const uint8_t *message, uint32_t size,
                                       uint32_t at, struct finding *finding)
{
    uint32_t start = at;
    uint32_t last = at;
    uint32_t domain = at;
    for (; at < size && message[at] && message[at] < 64; at += 1 + message[at]) {
        domain = last;
        last = at;
        if (message[at] > finding->longest_label)
            finding->longest_label = message[at];
    }
    uint32_t type_at = at + (at < size && message[at] >= POINTER ? 2 : 1);
    if (type_at + 4 > size || (message[at] && message[at] < POINTER) || at - start > 254)
        return 0;
    finding->type = (uint16_t)gpucap_read_16(message + type_at);
    finding->name_length = (uint8_t)(at > start ? at - start - 1 : 0);
    for (uint32_t i = 0; i < sizeof finding->domain && ++domain < at; i++)
        finding->domain[i] = (char)(domain == last ? '.' : message[domain]);
    return type_at + 4;
}

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL const uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    struct gpucap_layers layers;
    gpucap_parse(packet, lPacketInfo->mSize_byte, gpucap_link_type(lBase), &layers);
    uint32_t length_bytes = layers.protocol == TCP ? 2 : 0;
    OPEN_NET_GLOBAL const uint8_t *message = packet + layers.payload + length_bytes;
    if (layers.destination_port != 53 || layers.payload_size < length_bytes + HEADER_BYTES ||
        message[2] & 0x80)
        return;

    uint32_t at = HEADER_BYTES;
    for (uint32_t left = gpucap_read_16(message + 4); left && at; left--) {
        struct finding finding = {0, 0, 0, {0}};
        at = read_question(message, layers.payload_size - length_bytes, at, &finding);
        if (at && (finding.name_length >= LONG_NAME || finding.longest_label >= LONG_LABEL)) {
            GPUCAP_EMIT(finding);
            lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1 << ADAPTER_INDEX;
        }
    }
    OPEN_NET_KERNEL_END
}
