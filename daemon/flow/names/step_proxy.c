/* What a client says to a proxy before its own protocol begins: SOCKS, and the binary PROXY header.
 */
#include <string.h>

#include "flow/names/steps.h"

#define PROXY_HEADER_BYTES 16
#define SOCKS4_HEADER_BYTES 8
#define SOCKS4_MOST_BYTES 1024
#define SOCKS_PORT_BYTES 2
#define SOCKS_IS_GREETED 1u /* a reader's flag */

enum socks_address {
    SOCKS_IPV4 = 1,
    SOCKS_NAME = 3,
    SOCKS_IPV6 = 4,
};

uint32_t step_proxy_header(struct reading *reading, const uint8_t *text, uint32_t size)
{
    (void)reading;
    return size < PROXY_HEADER_BYTES ? 0 : PROXY_HEADER_BYTES + gpucap_read_16(text + 14);
}

static uint32_t end_socks(struct reading *reading, uint32_t passed)
{
    reading->reader->flags = 0;
    return step_to(reading, READER_ANY, passed);
}

/* A user follows the header. In version 4a, an address of 0.0.0.x says that a name follows that. */
static uint32_t read_socks4(struct reading *reading, const uint8_t *text, uint32_t size)
{
    if (size > 1 && text[1] != 1 && text[1] != 2)
        return step_to(reading, READER_UNKNOWN, 0);
    if (size <= SOCKS4_HEADER_BYTES)
        return 0;
    const uint8_t *end = text + MIN(size, SOCKS4_MOST_BYTES);
    const uint8_t *last =
        memchr(text + SOCKS4_HEADER_BYTES, 0, (size_t)(end - text) - SOCKS4_HEADER_BYTES);
    if (last && gpucap_read_32(text + 4) - 1 < 255) {
        const uint8_t *name = last + 1;
        if ((last = memchr(name, 0, (size_t)(end - name))))
            step_tell_text(reading, name, (size_t)(last - name));
    }
    if (last)
        return end_socks(reading, (uint32_t)(last + 1 - text));
    return size < SOCKS4_MOST_BYTES ? 0 : step_to(reading, READER_UNKNOWN, 0);
}

static uint32_t read_request(struct reading *reading, const uint8_t *text, uint32_t size)
{
    if (size < 5)
        return 0;
    if (text[2] || (text[3] != SOCKS_IPV4 && text[3] != SOCKS_NAME && text[3] != SOCKS_IPV6))
        return step_to(reading, READER_UNKNOWN, 0);
    uint32_t end = 4 + (text[3] == SOCKS_NAME ? 1u + text[4] : text[3] == SOCKS_IPV4 ? 4 : 16);
    if (size < end)
        return 0;
    if (text[3] == SOCKS_NAME)
        step_tell_text(reading, text + 5, text[4]);
    return end_socks(reading, end + SOCKS_PORT_BYTES);
}

uint32_t step_socks(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    if (!(reader->flags & SOCKS_IS_GREETED)) {
        if (text[0] == 4)
            return read_socks4(reading, text, size);
        if (size < 2)
            return 0;
        /* The capture may have missed the greeting. */
        if (size > 4 && gpucap_read_32(text) == 0x05010003)
            return read_request(reading, text, size);
        reader->flags = SOCKS_IS_GREETED;
        return text[1] < 16 ? 2u + text[1] : step_to(reading, READER_UNKNOWN, 0);
    }
    if (text[0] == 5)
        return read_request(reading, text, size);
    if (text[0] != 1)
        return step_to(reading, READER_UNKNOWN, 0);
    /* A user and a password, each after its length. */
    return size < 2 || size < 3u + text[1] ? 0 : 3u + text[1] + text[2 + text[1]];
}
