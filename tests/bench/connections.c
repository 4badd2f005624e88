#include "connections.h"

#include <netinet/in.h>
#include <nettle/aes.h>
#include <nettle/gcm.h>
#include <string.h>

#include "flow/device/name_hash.h"
#include "flow/names/quic_keys.h"

#define ADDRESSES_AT 26
#define TRANSPORT_AT 34
#define HELLO_BYTES 1800
#define SEGMENT_BYTES 1460
#define FINISHED_BYTES 64
#define DATAGRAM_BYTES 1250
#define FIRST_CRYPTO_BYTES 1100
#define QUIC_ID_BYTES 8
#define QUIC_HEADER_BYTES (6 + QUIC_ID_BYTES + 5)

struct connection {
    struct frame_set *frame_set;
    struct frame *next;
    size_t gap; /* between its frames */
    uint32_t number;
    bool is_listed;
    uint8_t hello[HELLO_BYTES]; /* in one record */
};

static void put_long(uint8_t *at, uint32_t value)
{
    put_word(at, value >> 16);
    put_word(at + 2, value);
}

/* Padding stands for the key share, and the name comes last. */
static void make_hello(uint8_t *hello, const struct entry *entry)
{
    uint32_t size = (uint32_t)entry->size;
    uint8_t *name = hello + HELLO_BYTES - size;
    uint8_t *at = hello + 44;
    put_word(hello, 0x1603);
    put_word(hello + 3, HELLO_BYTES - 5);
    put_long(hello + 5, 1 << 24 | (HELLO_BYTES - 9));
    put_long(at, 0x00021301);
    put_long(at + 4, 0x01000000 | (HELLO_BYTES - 52));
    put_long(at + 8, 21 << 16 | (uint32_t)(name - 9 - (at + 12)));
    put_word(name - 7, 5 + size);
    put_word(name - 5, 3 + size);
    put_word(name - 2, size);
    memcpy(name, entry->example, size);
}

/* Returns where its TCP or UDP header goes. */
static uint8_t *add_frame(struct connection *connection, uint32_t protocol, uint32_t size,
                          bool from_client, bool ends_name)
{
    struct frame *frame = connection->next;
    uint8_t *data = frame_set_replace(connection->frame_set, frame, TRANSPORT_AT + size);
    connection->next += connection->gap;
    frame->chosen = ends_name && connection->is_listed;
    frame->client_at = (uint8_t)(ADDRESSES_AT + (from_client ? 0 : 4));
    put_word(data + 12, 0x0800);
    put_long(data + 14, 0x45000000 | (20 + size));
    put_long(data + 20, 0x40004000 | protocol);
    put_long(data + ADDRESSES_AT + (from_client ? 4 : 0), 0xc6120000 + connection->number);
    put_long(data + TRANSPORT_AT, from_client ? 50000u << 16 | 443 : 443 << 16 | 50000);
    return data + TRANSPORT_AT;
}

static void add_segment(struct connection *connection, uint32_t sequence, const uint8_t *payload,
                        uint32_t size, bool ends_name)
{
    uint8_t *header = add_frame(connection, IPPROTO_TCP, 20 + size, true, ends_name);
    put_long(header + 4, sequence);
    put_word(header + 12, 0x5000 | (size ? METADATA_ACK : METADATA_SYN));
    memcpy(header + 20, payload, size);
}

static void add_tls(struct connection *connection)
{
    static const uint8_t finished[FINISHED_BYTES] = {20, 3, 3, 0, 1, 1, 23, 3, 3, 0, 53};
    const uint8_t *hello = connection->hello;
    add_segment(connection, 0, hello, 0, false);
    add_segment(connection, 1, hello, SEGMENT_BYTES, false);
    add_segment(connection, 1 + SEGMENT_BYTES, hello + SEGMENT_BYTES, HELLO_BYTES - SEGMENT_BYTES,
                true);
    add_segment(connection, 1 + HELLO_BYTES, finished, sizeof finished, false);
}

static void seal(uint8_t *packet, const struct quic_id *id)
{
    const uint32_t size = DATAGRAM_BYTES - QUIC_HEADER_BYTES - GCM_DIGEST_SIZE;
    uint8_t *frames = packet + QUIC_HEADER_BYTES;
    struct quic_secret secret;
    struct gcm_aes128_ctx gcm;
    struct aes128_ctx aes;
    uint8_t key[AES128_KEY_SIZE];
    uint8_t nonce[GCM_IV_SIZE];
    uint8_t mask[AES_BLOCK_SIZE];
    quic_derive_secret(&secret, QUIC_VERSION_1, id);
    quic_derive_key(&secret, "key", sizeof key, key);
    quic_derive_key(&secret, "iv", sizeof nonce, nonce);
    nonce[sizeof nonce - 1] ^= frames[-1];
    gcm_aes128_set_key(&gcm, key);
    gcm_aes128_set_iv(&gcm, sizeof nonce, nonce);
    gcm_aes128_update(&gcm, QUIC_HEADER_BYTES, packet);
    gcm_aes128_encrypt(&gcm, size, frames, frames);
    gcm_aes128_digest(&gcm, GCM_DIGEST_SIZE, frames + size);
    quic_derive_key(&secret, "hp", sizeof key, key);
    aes128_set_encrypt_key(&aes, key);
    aes128_encrypt(&aes, sizeof mask, mask, frames + 3);
    packet[0] ^= mask[0] & 0x0f;
    frames[-1] ^= mask[1];
}

/* The client's two with the hello; the server's, which no client's keys open; and one more of the
 * client's, to the server's ID. */
static void add_quic(struct connection *connection)
{
    const uint32_t cuts[CONNECTION_FRAMES + 1] = {0, FIRST_CRYPTO_BYTES, HELLO_BYTES - 5,
                                                  HELLO_BYTES - 5, HELLO_BYTES - 5};
    for (uint32_t number = 0; number < CONNECTION_FRAMES; number++) {
        struct quic_id id = {QUIC_ID_BYTES, {number == 2}};
        put_long(id.bytes + 4, connection->number);
        uint8_t *header =
            add_frame(connection, IPPROTO_UDP, 8 + DATAGRAM_BYTES, number != 2, number == 1);
        uint8_t *packet = header + 8;
        uint8_t *frames = packet + QUIC_HEADER_BYTES;
        put_word(header + 4, 8 + DATAGRAM_BYTES);
        packet[0] = 0xc0;
        put_long(packet + 1, QUIC_VERSION_1);
        memcpy(packet + 5, &id, 1 + QUIC_ID_BYTES);
        packet[7] = number > 1;
        put_word(frames - 3, 0x4000 | (DATAGRAM_BYTES - QUIC_HEADER_BYTES + 1));
        frames[-1] = (uint8_t)number;
        frames[0] = 6;
        put_long(frames + 1, 0x40004000 | cuts[number] << 16 | (cuts[number + 1] - cuts[number]));
        memcpy(frames + 5, connection->hello + 5 + cuts[number], cuts[number + 1] - cuts[number]);
        seal(packet, &id);
    }
}

void connections_add(const struct workload *workload, struct frame_set *frame_set, size_t period)
{
    uint64_t state = 2;
    for (uint32_t number = 0; (number + 1) * period <= frame_set->count; number++) {
        struct connection connection = {frame_set, frame_set->frames + number * period,
                                        period / CONNECTION_FRAMES, number,
                                        .is_listed = number % 200 < 2};
        struct entry entry;
        workload_entry(workload, draw_below(&state, workload->entries), &entry);
        if (!connection.is_listed)
            entry.example[0] = '0';
        make_hello(connection.hello, &entry);
        (number % 2 ? add_quic : add_tls)(&connection);
    }
}

void connections_renew(const struct frame *frame, uint8_t *data, uint64_t lap, unsigned queue)
{
    put_long(data + frame->client_at, queue << 24 | (uint32_t)lap % (1 << 24));
}
