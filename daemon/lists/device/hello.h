/* The server name in a ClientHello. */
#ifndef GPUCAP_DEVICE_HELLO_H
#define GPUCAP_DEVICE_HELLO_H

#include "lists/device/names.h"

#define TLS_CHANGE_CIPHER_SPEC 20
#define TLS_HANDSHAKE 22
#define TLS_CLIENT_HELLO 1
#define TLS_SERVER_HELLO 2
#define TLS_CERTIFICATE 11
#define TLS_RECORD_HEADER_BYTES 5
#define TLS_MESSAGE_HEADER_BYTES 4

#define HELLO_NAMELESS 0
#define HELLO_NAMED 1
#define HELLO_UNFINISHED 2 /* a name may be still to come */

GPUCAP_INLINE uint32_t read_24(OPEN_NET_GLOBAL const uint8_t *at)
{
    return (uint32_t)at[0] << 16 | gpucap_read_16(at + 1);
}

/* Returns a HELLO_ value. The body follows the message's header, which gives its `length`, and
 * `size` bytes of it are there. Only DTLS has a cookie. */
GPUCAP_INLINE int hello_name(OPEN_NET_GLOBAL const uint8_t *body, uint32_t size, uint32_t length,
                             int has_cookie, struct name *name)
{
    uint32_t end = size < length ? size : length;
    /* Past the version and the random bytes; then the session, the cookie, the cipher suites and
     * the compression methods. */
    uint32_t at = 2 + 32;
    at += at < end ? 1 + body[at] : 1;
    if (has_cookie)
        at += at < end ? 1 + body[at] : 1;
    at += at + 2 <= end ? 2 + gpucap_read_16(body + at) : 2;
    at += at < end ? 1 + body[at] : 1;
    if (at + 2 <= end && at + 2 + gpucap_read_16(body + at) < length) {
        length = at + 2 + gpucap_read_16(body + at);
        end = length < end ? length : end;
    }
    for (at += 2; at + 4 <= end && gpucap_read_16(body + at) != 0;)
        at += 4 + gpucap_read_16(body + at + 2);
    /* The extension's type and length, the list's length, and the first name's type and length. */
    at += 9;
    if (at > end || gpucap_read_16(body + at - 2) > end - at)
        return end < length && at <= length ? HELLO_UNFINISHED : HELLO_NAMELESS;
    if (body[at - 3] != 0)
        return HELLO_NAMELESS;
    name_set(name, body + at, gpucap_read_16(body + at - 2));
    return HELLO_NAMED;
}

/* Likewise for the start of a handshake message, with its header. */
GPUCAP_INLINE int handshake_name(OPEN_NET_GLOBAL const uint8_t *message, uint32_t size,
                                 struct name *name)
{
    if (size && message[0] != TLS_CLIENT_HELLO)
        return HELLO_NAMELESS;
    return size < TLS_MESSAGE_HEADER_BYTES
               ? HELLO_UNFINISHED
               : hello_name(message + TLS_MESSAGE_HEADER_BYTES, size - TLS_MESSAGE_HEADER_BYTES,
                            read_24(message + 1), 0, name);
}

/* Whether a handshake message of that type is of use for lists with those kinds of entry. */
GPUCAP_INLINE int tls_is_read(uint32_t type, uint32_t kinds)
{
    return type == TLS_CLIENT_HELLO || ((type == TLS_SERVER_HELLO || type == TLS_CERTIFICATE) &&
                                        kinds >> ENTRY_CERTIFICATE & 1);
}

/* Whether the bytes, as far as they go, start a record of that type. There is at least one. */
GPUCAP_INLINE int tls_may_start(OPEN_NET_GLOBAL const uint8_t *text, uint32_t size, uint32_t type)
{
    return text[0] == type && (size < 2 || text[1] == 3);
}

/* Returns a HELLO_ value for the first record of a payload that is not empty. */
GPUCAP_INLINE int tls_name(OPEN_NET_GLOBAL const uint8_t *payload, uint32_t size, struct name *name)
{
    if (!tls_may_start(payload, size, TLS_HANDSHAKE))
        return HELLO_NAMELESS;
    if (size <= TLS_RECORD_HEADER_BYTES)
        return HELLO_UNFINISHED;
    uint32_t length = gpucap_read_16(payload + 3);
    size -= TLS_RECORD_HEADER_BYTES;
    return handshake_name(payload + TLS_RECORD_HEADER_BYTES, length < size ? length : size, name);
}

#endif
