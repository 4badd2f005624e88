/* TLS records, for as long as they have hellos or certificates in clear. A reader's `left` is what
 * remains of a message that has nothing more to give, and `record_left` of the record. */
#include <string.h>

#include "flow/names/fingerprints.h"
#include "flow/names/steps.h"
#include "lists/device/hello.h"

/* The start of a message, from as many records as it spans. */
struct message {
    const uint8_t *bytes; /* in `joined` only if it spans several */
    uint32_t size;
    bool may_grow;
    uint8_t joined[READER_PENDING_MOST_BYTES];
};

static bool is_whole(const struct message *message)
{
    return message->size >= TLS_MESSAGE_HEADER_BYTES &&
           message->size >= TLS_MESSAGE_HEADER_BYTES + read_24(message->bytes + 1);
}

/* The text starts with the last `length` bytes of a record. */
static void join_records(const uint8_t *text, uint32_t size, uint32_t length,
                         struct message *message)
{
    size = MIN(size, sizeof message->joined);
    message->bytes = text;
    message->size = MIN(length, size);
    message->may_grow = true;
    for (uint32_t at = length;
         at + TLS_RECORD_HEADER_BYTES <= size && !is_whole(message) &&
         (message->may_grow = tls_may_start(text + at, size - at, TLS_HANDSHAKE));
         at += length) {
        if (message->bytes == text)
            message->bytes = memcpy(message->joined, text, message->size);
        length = gpucap_read_16(text + at + 3);
        at += TLS_RECORD_HEADER_BYTES;
        memcpy(message->joined + message->size, text + at, MIN(length, size - at));
        message->size += MIN(length, size - at);
    }
}

/* These two return whether the message has nothing more to give. */
static bool read_hello(struct reading *reading, const uint8_t *body, uint32_t size, uint32_t length)
{
    uint32_t kinds = reading->listener->kinds;
    struct fingerprint fingerprints[2];
    struct name name;
    int found = hello_name(body, size, length, false, &name);
    if (found == HELLO_NAMED)
        step_tell(reading, &name);
    if (size < length)
        return found != HELLO_UNFINISHED && !(kinds & FINGERPRINT_KINDS);
    for (unsigned i = 0, count = fingerprint_hello(body, length, CARRIER_TCP, kinds, fingerprints);
         i < count; i++)
        if (step_is_new(reading))
            reading->listener->hear_key(reading->listener, fingerprints[i].key,
                                        fingerprints[i].size, NULL);
    return true;
}

/* The list and each certificate in it follow a length of three bytes. */
static bool read_certificates(struct reading *reading, const uint8_t *body, uint32_t size,
                              uint32_t length)
{
    uint32_t end = MIN(size, length);
    for (uint32_t at = 6; at <= end && read_24(body + at - 3) <= end - at;
         at += read_24(body + at - 3) + 3) {
        if (!step_is_new(reading))
            continue;
        struct fingerprint sha1 = fingerprint_certificate(body + at, read_24(body + at - 3));
        reading->listener->hear_key(reading->listener, sha1.key, sha1.size, NULL);
    }
    return size >= length;
}

/* Returns whether it is done with the message that starts here. */
static bool read_message(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    struct message message;
    if (!tls_is_read(text[0], reading->listener->kinds))
        return step_to(reading, READER_FINISHED, 0);
    join_records(text, size, reader->record_left, &message);
    if (message.size < TLS_MESSAGE_HEADER_BYTES)
        return step_to(reading, message.may_grow ? READER_TLS : READER_FINISHED, 0);
    uint32_t length = read_24(message.bytes + 1);
    /* What follows a ChangeCipherSpec may be encrypted, and start as anything. */
    if (length > sizeof message.joined && (reader->flags & TLS_HAS_CHANGED))
        return step_to(reading, READER_FINISHED, 0);
    if (text[0] != TLS_SERVER_HELLO &&
        !(text[0] == TLS_CLIENT_HELLO ? read_hello : read_certificates)(
            reading, message.bytes + TLS_MESSAGE_HEADER_BYTES,
            message.size - TLS_MESSAGE_HEADER_BYTES, length))
        return step_to(reading, message.may_grow ? READER_TLS : READER_FINISHED, 0);
    reader->left = TLS_MESSAGE_HEADER_BYTES + length;
    return true;
}

uint32_t step_tls(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    if (reader->record_left) {
        if (!reader->left && !read_message(reading, text, size))
            return 0;
        uint32_t passed = MIN(reader->left, reader->record_left);
        reader->left -= passed;
        reader->record_left -= (uint16_t)passed;
        return passed;
    }
    bool is_handshake = tls_may_start(text, size, TLS_HANDSHAKE);
    if (!is_handshake && !tls_may_start(text, size, TLS_CHANGE_CIPHER_SPEC))
        return step_to(reading, READER_FINISHED, 0);
    if (size < TLS_RECORD_HEADER_BYTES)
        return 0;
    uint16_t length = (uint16_t)gpucap_read_16(text + 3);
    reader->record_left = is_handshake ? length : 0;
    reader->flags |= is_handshake ? 0 : TLS_HAS_CHANGED;
    return TLS_RECORD_HEADER_BYTES + (is_handshake ? 0 : length);
}
