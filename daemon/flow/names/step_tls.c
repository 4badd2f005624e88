/* A TLS client's records, until it sends anything but a hello. A reader's `left` is what remains of
 * a hello that has nothing more to give. */
#include <string.h>

#include "flow/names/steps.h"
#include "lists/device/hello.h"

/* Joins the contents of the handshake records in a row. Returns false if anything else follows. */
static bool join_records(const uint8_t *text, uint32_t size, uint8_t *joined, uint32_t *joined_size)
{
    *joined_size = 0;
    for (uint32_t at = 0, length; at + TLS_RECORD_HEADER_BYTES < size; at += length) {
        if (!tls_may_start(text + at, size - at, TLS_HANDSHAKE))
            return false;
        length = gpucap_read_16(text + at + 3);
        at += TLS_RECORD_HEADER_BYTES;
        memcpy(joined + *joined_size, text + at, MIN(length, size - at));
        *joined_size += MIN(length, size - at);
    }
    return true;
}

uint32_t step_tls(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    bool is_handshake = tls_may_start(text, size, TLS_HANDSHAKE);
    if (!is_handshake && !tls_may_start(text, size, TLS_CHANGE_CIPHER_SPEC))
        return step_to(reading, READER_FINISHED, 0);
    if (size < TLS_RECORD_HEADER_BYTES)
        return 0;
    if (is_handshake && !reader->left) {
        uint8_t message[READER_PENDING_MOST_BYTES];
        uint32_t message_size;
        struct name name;
        bool may_go_on = join_records(text, MIN(size, sizeof message), message, &message_size);
        int found = handshake_name(message, message_size, &name);
        if (found == HELLO_UNFINISHED && may_go_on)
            return 0;
        if (found == HELLO_NAMED)
            step_tell(reading, &name);
        else if (message_size < TLS_MESSAGE_HEADER_BYTES || message[0] != TLS_CLIENT_HELLO)
            return step_to(reading, READER_FINISHED, 0);
        reader->left = TLS_MESSAGE_HEADER_BYTES + read_24(message + 1);
    }
    uint32_t length = gpucap_read_16(text + 3);
    reader->left -= is_handshake ? MIN(reader->left, length) : 0;
    return TLS_RECORD_HEADER_BYTES + length;
}
