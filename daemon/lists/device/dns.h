/* The names in a DNS message: its questions, and the targets of the CNAME records that it answers
 * with. */
#ifndef GPUCAP_DEVICE_DNS_H
#define GPUCAP_DEVICE_DNS_H

#include "lists/device/names.h"

#define DNS_HEADER_BYTES 12
#define DNS_TYPE_CNAME 5

GPUCAP_INLINE int is_dns_port(uint32_t port)
{
    return port == 53 || port == 5353 || port == 5355;
}

GPUCAP_INLINE int has_dns_port(const struct gpucap_layers *layers)
{
    return is_dns_port(layers->source_port) || is_dns_port(layers->destination_port);
}

/* Returns where the name at `at` ends, or 0 if it is not whole and sound. Each pointer must lead
 * further back than the last, and there are no more of them than a name can have labels. */
GPUCAP_INLINE uint32_t dns_name(OPEN_NET_GLOBAL const uint8_t *message, uint32_t size, uint32_t at,
                                struct name *name)
{
    uint32_t end = 0;
    name->size = 0;
    for (uint32_t earliest = at, jumps = 0; at < size && jumps <= NAME_BYTES / 2;) {
        uint32_t length = message[at++];
        if (!length)
            return end ? end : at;
        if (length >= 0xc0 && at < size) {
            uint32_t target = (length & 63) << 8 | message[at];
            if (target >= earliest)
                return 0;
            end = end ? end : at + 1;
            earliest = at = target;
            jumps++;
            continue;
        }
        if (length > 63 || length > size - at || name->size + 1 + length > NAME_BYTES)
            return 0;
        if (name->size)
            name->text[name->size++] = '.';
        GPUCAP_NO_UNROLL
        for (; length; length--, at++)
            name->text[name->size++] =
                message[at] == '.' ? NAME_DOT_IN_LABEL : fold_byte(message[at]);
    }
    return 0;
}

/* The counts are of what is still to be read. */
struct dns_cursor {
    uint32_t at;
    uint32_t questions;
    uint32_t answers;
};

GPUCAP_INLINE struct dns_cursor dns_open(OPEN_NET_GLOBAL const uint8_t *message, uint32_t size)
{
    struct dns_cursor cursor = {DNS_HEADER_BYTES, 0, 0};
    if (size >= DNS_HEADER_BYTES) {
        cursor.questions = gpucap_read_16(message + 4);
        cursor.answers = gpucap_read_16(message + 6);
    }
    return cursor;
}

/* Moves on to the data of the next CNAME record, and returns where that ends; or 0 if there is
 * none. */
GPUCAP_INLINE uint32_t dns_find_alias(OPEN_NET_GLOBAL const uint8_t *message, uint32_t size,
                                      struct dns_cursor *cursor)
{
    for (uint32_t at = cursor->at; cursor->answers; cursor->answers--) {
        while (at < size && message[at] && message[at] < 64)
            at += 1 + message[at];
        /* The end of the owner's name, a type, a class, a time to live and a length. */
        at += (at < size && message[at] ? 2 : 1) + 10;
        if (at > size)
            return 0;
        cursor->at = at;
        at += gpucap_read_16(message + at - 2);
        if (gpucap_read_16(message + cursor->at - 10) == DNS_TYPE_CNAME)
            return at;
    }
    return 0;
}

/* Returns whether there is another name. After the last, the cursor is of no further use. */
GPUCAP_INLINE int dns_next_name(OPEN_NET_GLOBAL const uint8_t *message, uint32_t size,
                                struct dns_cursor *cursor, struct name *name)
{
    uint32_t record_end = cursor->questions ? size : dns_find_alias(message, size, cursor);
    uint32_t end = dns_name(message, record_end < size ? record_end : size, cursor->at, name);
    if (!end)
        return 0;
    /* A type and a class follow a question's name. */
    cursor->at = cursor->questions ? end + 4 : record_end;
    cursor->answers -= !cursor->questions;
    cursor->questions -= cursor->questions != 0;
    return 1;
}

#endif
