/* A libFuzzer target for the readers of host names. The first byte picks what the rest is. */
#include <stdlib.h>
#include <string.h>

#include "flow/device/name_hash.h"
#include "flow/names/datagrams.h"
#include "flow/names/defrag.h"
#include "flow/names/stream.h"
#include "flow/plan.h"

#define LINK_TYPE_IPV4 228
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

struct record {
    struct listener listener;
    uint64_t digest; /* of the names, in order */
};

static uint32_t kinds;

static void hear(struct listener *listener, const struct name *name)
{
    struct record *record = CONTAINER_OF(listener, struct record, listener);
    REQUIRE(name->size <= NAME_BYTES);
    for (uint32_t i = 0; i < name->size; i++)
        record->digest = table_hash(record->digest + name->text[i] + 1);
}

static void hear_key(struct listener *listener, const uint8_t *key, uint32_t size,
                     const struct name *name)
{
    struct record *record = CONTAINER_OF(listener, struct record, listener);
    (void)name;
    for (uint32_t i = 0; i < size; i++)
        record->digest = table_hash(record->digest + key[i] + 1);
}

/* Each piece is copied, so that a read past its end is caught. */
static uint8_t *copy_of(const uint8_t *bytes, size_t size)
{
    return memcpy(must(malloc(size)), bytes, size);
}

static uint64_t read_in_pieces(const uint8_t *text, uint32_t size, uint32_t piece, bool is_dns,
                               struct meter *meter)
{
    struct record record = {{hear, hear_key, kinds, meter, 0}, 0};
    struct reading reading = {&record.listener, .heard = &(struct heard){0}};
    struct reader reader = reader_at(0, is_dns);
    while (reader.next < size && reader_is_alive(&reader)) {
        uint32_t count = MIN(piece, size - reader.next);
        uint8_t *copy = copy_of(text + reader.next, count);
        reading.is_alone = true;
        reader_feed(&reader, &reading, copy, count);
        free(copy);
    }
    reader_clear(&reader, meter);
    return record.digest;
}

/* Each packet has a byte of flags, a place and a size before it. */
static void read_packets(const uint8_t *data, size_t size, bool is_tcp, struct meter *meter)
{
    struct listener *listener = &(struct record){{hear, hear_key, kinds, meter, 0}, 0}.listener;
    struct datagrams datagrams = {0};
    struct stream stream = {0};
    bool is_open = false;
    for (size_t at = 3; at <= size; at += 3) {
        const uint8_t *head = data + at - 3;
        uint32_t count = (uint32_t)MIN(head[2], size - at);
        uint8_t *payload = copy_of(data + at, count);
        struct segment segment = {head[1] + (head[0] >> 4) * 4000u - 100, payload, count,
                                  head[0] & 1, head[0] & 2};
        if (is_tcp && !is_open)
            stream_init(&stream, &segment, head[0] & 4);
        if (!is_tcp)
            datagrams_take(&datagrams, payload, count, listener);
        else if (!(is_open = stream_take(&stream, &segment, listener)))
            stream_clear(&stream, meter);
        name_hash_of(payload,
                     &(struct gpucap_layers){
                         .protocol = is_tcp ? 6 : 17, .transport = 1, .payload_size = count},
                     0, 0, kinds);
        free(payload);
        at += count;
    }
    stream_clear(&stream, meter);
    datagrams_clear(&datagrams, meter);
}

/* No made-up packet passes QUIC's authentication, so its frames are also read by themselves. */
static void read_frames(const uint8_t *data, size_t size)
{
    struct quic_cursor frames = {data, (uint32_t)size, false};
    for (struct quic_crypto crypto; quic_next_crypto(&frames, &crypto);)
        REQUIRE(crypto.bytes >= data && crypto.bytes + crypto.size <= data + size);
}

/* Each has a byte of flags, an offset and a size before it, and gets an IPv4 header. */
static void join_fragments(const uint8_t *data, size_t size)
{
    static struct defrag defrag;
    static const struct flow_plan plan;
    static uint64_t time_ns;
    defrag_init(&defrag);
    time_ns += UINT64_C(1) << 34;
    for (size_t at = 3, count; at <= size; at += 3 + count) {
        const uint8_t *head = data + at - 3;
        count = MIN(head[2], size - at);
        time_ns += head[0] & 4 ? 1 << 27 : 0;
        uint8_t packet[20 + UINT8_MAX] = {0x45,
                                          0,
                                          (uint8_t)((20 + head[2]) >> 8),
                                          (uint8_t)(20 + head[2]),
                                          0,
                                          head[0] >> 7,
                                          head[0] & 0x30,
                                          head[1],
                                          64,
                                          (uint8_t[]){6, 17, 4, 41}[head[0] & 3]};
        memcpy(packet + 20, data + at, count);
        uint8_t *copy = copy_of(packet, 20 + count);
        struct block_view view = {.plan = &plan,
                                  .shape = &(struct results_shape){0},
                                  .expressed = &(uint64_t){0},
                                  .block = copy,
                                  .infos = &(struct gpucap_info){.size = 20 + (uint32_t)count},
                                  .times = &time_ns,
                                  .link_type = LINK_TYPE_IPV4};
        struct fragment_label label = defrag_label(&view, 0, NAME_HASH_VALID);
        struct joined_packet *joined =
            label.datagram ? defrag_take(&defrag, &view, 0, label) : NULL;
        REQUIRE(!joined ||
                joined->layers.payload + joined->layers.payload_size <= joined->packet.size);
        free(joined);
        free(copy);
    }
    defrag_clear(&defrag);
    REQUIRE(defrag.meter.used_bytes == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct meter meter = {0};
    if (size-- == 0)
        return 0;
    unsigned choice = *data++;
    kinds = choice & 128 ? UINT32_MAX : 0;
    if (choice % 4 == 0) {
        uint64_t whole = read_in_pieces(data, (uint32_t)size, UINT32_MAX, choice & 4, &meter);
        uint64_t cut =
            read_in_pieces(data, (uint32_t)size, 1 + choice / 8 % 16, choice & 4, &meter);
        /* Only a SOCKS request with no greeting has to come in one piece. */
        REQUIRE(whole == cut || memmem(data, size, "\5\1\0\3", 4));
    } else if (choice % 8 == 7) {
        join_fragments(data, size);
    } else if (choice % 8 == 3) {
        read_frames(data, size);
    } else {
        read_packets(data, size, choice % 4 == 1, &meter);
    }
    REQUIRE(meter.used_bytes == 0);
    return 0;
}
