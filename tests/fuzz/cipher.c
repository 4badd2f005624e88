/* A libFuzzer target for the readers of TLS, QUIC and SSH behind cutoff_encrypted. The first byte
 * picks TCP or UDP. Each packet then has a byte for its side and its jump, and one for its size. */
#include "flow/cipher/cipher.h"

#include <stdlib.h>

#include "flow/device/describe.h"

#define IP_BYTES 20
#define TCP_BYTES 20
#define UDP_BYTES 8

static void take(struct flow_table *table, struct flow *flow, bool is_tcp, unsigned side,
                 uint32_t sequence, const uint8_t *payload, uint32_t size)
{
    uint32_t start = IP_BYTES + (is_tcp ? TCP_BYTES : UDP_BYTES);
    uint8_t *packet = calloc(1, start + size);
    packet[0] = 0x45;
    packet[9] = is_tcp ? 6 : 17;
    packet[IP_BYTES + 2 * !side] = 1;
    if (is_tcp) {
        memcpy(packet + IP_BYTES + 4, &(uint32_t){__builtin_bswap32(sequence)}, sizeof sequence);
        packet[IP_BYTES + 12] = TCP_BYTES / 4 << 4;
    }
    memcpy(packet + start, payload, size);
    struct block_view view = {.block = packet,
                              .infos = &(struct gpucap_info){.size = start + size},
                              .times = &(uint64_t){0},
                              .link_type = 101};
    struct gpucap_layers layers;
    struct flow_metadata metadata;
    gpucap_parse(packet, start + size, view.link_type, &layers);
    flow_describe_packet(gpucap_walk_start(packet, start + size, view.link_type), &layers,
                         (struct flow_request){.wants = FLOW_REQUEST_CIPHERS}, &metadata);
    flow->key = metadata.key;
    if (cipher_take(table, flow, &view, 0, &metadata) &&
        (!size || (metadata.flags & METADATA_GREETS)))
        abort();
    free(packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct flow_table table = {.extension_budget = KIB};
    struct flow flow = {0};
    uint32_t sequences[2] = {0, 0xffffff80};
    for (size_t at = 1; at + 2 <= size;) {
        unsigned side = data[at] & 1;
        uint32_t length = (uint32_t)MIN(data[at + 1], size - at - 2);
        sequences[side] += data[at] & 2 ? (uint32_t)(int8_t)data[at] << (data[at] & 4 ? 23 : 0) : 0;
        take(&table, &flow, data[0] & 1, side, sequences[side], data + at + 2, length);
        sequences[side] += length;
        at += 2 + length;
    }
    flow_restart(&table, &flow);
    return 0;
}
