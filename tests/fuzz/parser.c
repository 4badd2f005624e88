/* A libFuzzer target for all that reads a packet's headers. The first byte picks the link type. */
#include <stdlib.h>
#include <string.h>

/* HP's mirror has no port but for a setting. */
#define GPUCAP_MORE_UDP_PORTS(ROW) ROW(7932, GPUCAP_HP_ERM)

#include "flow/device/signature.h"
#include "flow/strip.h"
#include "lists/device/domains.h"
#include "rules/device/inner.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static void check_layers(const uint8_t *packet, uint32_t size, const struct gpucap_layers *layers)
{
    REQUIRE(layers->payload <= size && layers->payload_size <= size - layers->payload);
    REQUIRE(layers->ip_count <= GPUCAP_MAX_IP_LAYERS && !layers->ip_count == !layers->ip_version);
    uint32_t end = 0;
    for (uint32_t i = 0; i < layers->ip_count; i++) {
        uint32_t version = packet[layers->ip[i]] >> 4;
        REQUIRE(layers->ip[i] >= end && (version == 4 || version == 6));
        end = layers->ip[i] + (version == 4 ? 20 : 40);
    }
    REQUIRE(end <= layers->payload);
    REQUIRE(!layers->transport ||
            (layers->transport >= end && layers->transport + 8 <= layers->payload));
}

/* A step stays within the packet, and one that fails leaves the walk where it was. */
static void check_steps(struct gpucap_walk walk)
{
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        struct gpucap_walk before = walk;
        if (!gpucap_step(&walk)) {
            REQUIRE(walk.at == before.at && walk.end == before.end && walk.next == before.next);
            return;
        }
        REQUIRE(before.at <= walk.at && walk.at <= walk.end && walk.end <= before.end);
    }
}

/* Stripping gives the same with the worker's word as without. A digest needs the packet aligned and
 * padded, as in a block. */
static void check_strip(const uint8_t *data, uint32_t size, uint32_t wire_length,
                        const struct gpucap_layers *layers)
{
    uint8_t *copy = memcpy(calloc(1, size + PAYLOAD_OVERREAD_BYTES), data, size);
    struct signature signature =
        signature_of(gpucap_walk_start(copy, size, 1), layers,
                     (struct flow_request){.wants = FLOW_REQUEST_SIGNATURES});
    free(copy);
    struct strip_room room = {0};
    struct packet packets[] = {{data, size, wire_length, 0}, {data, size, wire_length, 0}};
    strip_packets(packets, (struct packet_metadata[]){{0}, {.inner_frame = signature.inner_frame}},
                  2, false, &room);
    REQUIRE(packets[0].size <= size && packets[0].size <= packets[0].wire_length);
    REQUIRE(packets[0].size == packets[1].size &&
            packets[0].wire_length == packets[1].wire_length &&
            memcmp(packets[0].data, packets[1].data, packets[0].size) == 0);
    strip_room_clear(&room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t link_types[] = {1,   0,   9,   101, 113, 276, 147,
                                          104, 105, 127, 192, 197, 239, 258};
    static const struct {
        struct table table;
        struct name_slot slots[2];
    } no_domains = {.table.names = {.slots_at = sizeof(struct table), .slot_bits = 1}};
    if (size-- == 0)
        return 0;
    uint32_t choice = *data++;
    uint32_t link_type = link_types[choice % (sizeof link_types / sizeof *link_types)];

    /* The byte also picks any kind of header to start with, so that no step waits for those that
     * lead to it. */
    struct gpucap_walk walk = gpucap_walk_start(data, (uint32_t)size, link_type);
    check_steps(walk);
    walk.next = choice;
    check_steps(walk);
    REQUIRE(gpucap_trusted_size(data, (uint32_t)size, (uint32_t)size + choice / 128 * 100,
                                link_type) <= size);

    struct gpucap_layers layers;
    gpucap_parse(data, (uint32_t)size, link_type, &layers);
    check_layers(data, (uint32_t)size, &layers);
    if (layers.ip_count)
        REQUIRE(scope_of(gpucap_walk_start(data, (uint32_t)size, link_type),
                         layers.ip[layers.ip_count - 1], SCOPE_PARTS, 1) ||
                layers.ip_count == 1);
    if (link_type == 1)
        check_strip(data, (uint32_t)size, (uint32_t)size + choice / 128 * 100, &layers);
    struct inner inner = inner_of(data, (uint32_t)size, link_type);
    REQUIRE(inner.packet + inner.size <= data + size && inner.size <= inner.wire_length);

    /* With no link, the input is a bare payload, and names need not wait for headers to be found.
     */
    if (link_type == 147) {
        layers.transport = 1;
        layers.protocol = size % 2 ? 6 : 17;
        layers.source_port = 53;
    }
    REQUIRE(!domains_find(&no_domains.table, data, &layers));
    return 0;
}
