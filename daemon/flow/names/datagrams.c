#include "flow/names/datagrams.h"

#include <string.h>

#include "flow/device/name_hash.h"
#include "flow/names/fingerprints.h"

/* In a DTLS message's header. */
#define DTLS_ID_AT 1
#define DTLS_ID_BYTES 5
#define DTLS_OFFSET_AT 6
#define DTLS_SIZE_AT 9
/* In its body, after the version and what may be a time. */
#define DTLS_RANDOM_AT 6

/* A datagram that holds a whole hello gives its name even if an earlier copy has. */
struct datagram {
    struct datagrams *datagrams;
    struct listener *listener;
    struct hello_bytes repeated;
};

static struct hello *find_hello(struct datagrams *datagrams, const struct quic_id *id)
{
    for (unsigned i = 0; i < MIN(datagrams->count, DATAGRAM_HELLOS); i++)
        if (memcmp(&datagrams->hellos[i].id, id, sizeof *id) == 0)
            return &datagrams->hellos[i];
    return NULL;
}

static struct hello *add_hello(struct datagram *datagram, const struct quic_id *id)
{
    struct hello *hello =
        &datagram->datagrams->hellos[datagram->datagrams->count++ % DATAGRAM_HELLOS];
    datagram->listener->overflows += hello->bytes.window.size != 0;
    window_clear(&hello->bytes.window, datagram->listener->meter);
    *hello = (struct hello){.id = *id};
    return hello;
}

/* Returns where it has put them. */
static struct hello_bytes *put(struct datagram *datagram, struct hello *hello, uint64_t offset,
                               const uint8_t *bytes, uint32_t size)
{
    struct hello_bytes *to =
        offset < hello->bytes.window.base ? &datagram->repeated : &hello->bytes;
    if (offset > INT32_MAX ||
        !window_put(&to->window, datagram->listener->meter, (uint32_t)offset, bytes, size))
        datagram->listener->overflows++;
    return to;
}

/* Returns whether the hello has nothing more to give. */
static bool read_hello(const uint8_t *body, uint32_t size, uint32_t length, enum carrier carrier,
                       bool *is_named, struct listener *listener)
{
    struct fingerprint fingerprints[2];
    struct name name;
    int found = hello_name(body, size, length, carrier == CARRIER_DTLS, &name);
    if (found == HELLO_NAMED && !*is_named)
        listener->hear(listener, &name);
    *is_named = found == HELLO_NAMED;
    if (size < length)
        return found != HELLO_UNFINISHED && !(listener->kinds & FINGERPRINT_KINDS);
    for (unsigned i = 0,
                  count = fingerprint_hello(body, length, carrier, listener->kinds, fingerprints);
         i < count; i++)
        listener->hear_key(listener, fingerprints[i].key, fingerprints[i].size, NULL);
    return true;
}

/* With a `dtls_length`, the window has the body of one message. Without, it has TLS's messages. */
static void read_window(struct hello_bytes *hello, uint32_t dtls_length, struct listener *listener)
{
    struct byte_window *window = &hello->window;
    const uint8_t *bytes;
    uint32_t header = dtls_length ? 0 : TLS_MESSAGE_HEADER_BYTES;
    for (uint32_t size; (size = window_get(window, window->base, &bytes)) > header;) {
        uint32_t length = dtls_length ? dtls_length : read_24(bytes + 1);
        if ((dtls_length || bytes[0] == TLS_CLIENT_HELLO) &&
            !read_hello(bytes + header, size - header, length,
                        dtls_length ? CARRIER_DTLS : CARRIER_QUIC, &hello->is_named, listener))
            return;
        hello->is_named = false;
        window_advance(window, listener->meter, window->base + header + length);
    }
}

/* Once the server has answered, the client uses another ID with the same keys. */
static struct hello *decrypt(struct datagram *datagram, const struct quic_packet *packet,
                             uint8_t *frames, uint32_t *size)
{
    struct datagrams *datagrams = datagram->datagrams;
    struct hello *hello = find_hello(datagrams, &packet->destination);
    if (hello && quic_decrypt(packet, &hello->id, &hello->number, frames, size))
        return hello;
    for (unsigned back = 1; back <= MIN(datagrams->count, DATAGRAM_HELLOS); back++) {
        struct hello *other = &datagrams->hellos[(datagrams->count - back) % DATAGRAM_HELLOS];
        if (other != hello && quic_decrypt(packet, &other->id, &other->number, frames, size))
            return other;
    }
    uint64_t number = 0;
    if (hello || !quic_decrypt(packet, &packet->destination, &number, frames, size))
        return NULL;
    hello = add_hello(datagram, &packet->destination);
    hello->number = number;
    return hello;
}

static void take_quic(struct datagram *datagram, const uint8_t *payload, uint32_t size)
{
    uint8_t plain[QUIC_PACKET_MOST_BYTES];
    struct quic_packet packet;
    for (uint32_t at = 0; quic_parse(payload + at, size - at, &packet); at += packet.size) {
        struct quic_cursor frames = {.at = plain};
        struct hello *hello = decrypt(datagram, &packet, plain, &frames.size);
        if (!hello)
            return;
        for (struct quic_crypto crypto; quic_next_crypto(&frames, &crypto);)
            put(datagram, hello, crypto.offset, crypto.bytes, crypto.size);
        read_window(&hello->bytes, 0, datagram->listener);
        read_window(&datagram->repeated, 0, datagram->listener);
    }
}

static void take_dtls_fragment(struct datagram *datagram, const uint8_t *header, uint32_t size)
{
    const uint8_t *bytes = header + DTLS_MESSAGE_HEADER_BYTES;
    uint32_t length = read_24(header + 1);
    uint32_t offset = read_24(header + DTLS_OFFSET_AT);
    if (header[0] != TLS_CLIENT_HELLO || !size || offset + size > length)
        return;
    struct quic_id id = {DTLS_ID_BYTES, {0}};
    memcpy(id.bytes, header + DTLS_ID_AT, DTLS_ID_BYTES);
    struct hello *hello = find_hello(datagram->datagrams, &id);
    hello = hello ? hello : add_hello(datagram, &id);
    /* Other random bytes mean another connection on the same ports. */
    if (!offset && size >= DTLS_RANDOM_AT + sizeof hello->number) {
        if (memcmp(&hello->number, bytes + DTLS_RANDOM_AT, sizeof hello->number) != 0)
            hello->bytes.window.base = 0;
        memcpy(&hello->number, bytes + DTLS_RANDOM_AT, sizeof hello->number);
    }
    read_window(put(datagram, hello, offset, bytes, size), length, datagram->listener);
}

static void take_dtls(struct datagram *datagram, const uint8_t *payload, uint32_t size)
{
    for (uint32_t at = 0, end; dtls_is_hello(payload + at, size - at); at = end) {
        at += DTLS_RECORD_HEADER_BYTES;
        end = MIN(at + gpucap_read_16(payload + at - 2), size);
        while (at + DTLS_MESSAGE_HEADER_BYTES <= end) {
            const uint8_t *header = payload + at;
            at += DTLS_MESSAGE_HEADER_BYTES;
            take_dtls_fragment(datagram, header, MIN(read_24(header + DTLS_SIZE_AT), end - at));
            at += read_24(header + DTLS_SIZE_AT);
        }
    }
}

bool datagrams_take(struct datagrams *datagrams, const uint8_t *payload, uint32_t size,
                    struct listener *listener)
{
    struct datagram datagram = {datagrams, .listener = listener};
    take_quic(&datagram, payload, size);
    take_dtls(&datagram, payload, size);
    window_clear(&datagram.repeated.window, listener->meter);
    return datagrams->count;
}

uint32_t datagrams_held_bytes(const struct datagrams *datagrams)
{
    uint32_t size = 0;
    for (unsigned i = 0; i < DATAGRAM_HELLOS; i++)
        size += datagrams->hellos[i].bytes.window.size;
    return size;
}

void datagrams_clear(struct datagrams *datagrams, struct meter *meter)
{
    for (unsigned i = 0; i < DATAGRAM_HELLOS; i++)
        window_clear(&datagrams->hellos[i].bytes.window, meter);
}
