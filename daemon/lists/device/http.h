/* The lines of an HTTP/1 request, and its Host. */
#ifndef GPUCAP_DEVICE_HTTP_H
#define GPUCAP_DEVICE_HTTP_H

#include "lists/device/names.h"

#define HTTP_METHOD_MAX_BYTES 24

GPUCAP_INLINE uint32_t http_method_size(OPEN_NET_GLOBAL const uint8_t *text, uint32_t size)
{
    uint32_t at = 0;
    GPUCAP_NO_UNROLL
    while (at < size && at < HTTP_METHOD_MAX_BYTES &&
           ((text[at] >= 'A' && text[at] <= 'Z') || text[at] == '-' || text[at] == '_'))
        at++;
    return at;
}

/* Whether the bytes, as far as they go, are a method and a space. One of under three letters would
 * be found in too many random payloads. */
GPUCAP_INLINE int http_may_start(OPEN_NET_GLOBAL const uint8_t *text, uint32_t size)
{
    uint32_t at = http_method_size(text, size);
    return at == size || (at >= 3 && text[at] == ' ');
}

/* Returns where the next line starts, or 0 if this one does not end. */
GPUCAP_INLINE uint32_t http_next_line(OPEN_NET_GLOBAL const uint8_t *text, uint32_t size,
                                      uint32_t at)
{
    while (at < size && text[at] != '\n')
        at++;
    return at < size ? at + 1 : 0;
}

GPUCAP_INLINE int http_is_line_end(uint8_t byte)
{
    return byte == '\r' || byte == '\n';
}

/* Returns where the request line ends, or 0 if the text does not start with one. */
GPUCAP_INLINE uint32_t http_request_line(OPEN_NET_GLOBAL const uint8_t *text, uint32_t size)
{
    uint32_t method = http_method_size(text, size);
    uint32_t end =
        method && method < size && text[method] == ' ' ? http_next_line(text, size, method) : 0;
    if (end < method + 11)
        return 0;
    uint32_t version = end - 1 - (text[end - 2] == '\r') - 8;
    /* " HTTP/1." and a digit */
    return text[version - 1] == ' ' && gpucap_read_32(text + version) == 0x48545450 &&
                   gpucap_read_32(text + version + 4) >> 8 == 0x2f312e
               ? end
               : 0;
}

/* "host:", in any case. */
GPUCAP_INLINE int http_is_host(OPEN_NET_GLOBAL const uint8_t *line, uint32_t size)
{
    return size >= 5 && (gpucap_read_32(line) | 0x20202020) == 0x686f7374 && line[4] == ':';
}

/* For such a line. Returns whether its name ends. */
GPUCAP_INLINE int http_host(OPEN_NET_GLOBAL const uint8_t *line, uint32_t size, struct name *name)
{
    uint32_t at = 5;
    while (at < size && (line[at] == ' ' || line[at] == '\t'))
        at++;
    uint32_t start = at;
    while (at < size && line[at] > ' ' && line[at] != ':')
        at++;
    name_set(name, line + start, at - start);
    return at < size;
}

/* Returns whether the payload is a request with a Host. */
GPUCAP_INLINE int http_name(OPEN_NET_GLOBAL const uint8_t *payload, uint32_t size,
                            struct name *name)
{
    for (uint32_t at = http_request_line(payload, size);
         at && at < size && !http_is_line_end(payload[at]); at = http_next_line(payload, size, at))
        if (http_is_host(payload + at, size - at))
            return http_host(payload + at, size - at, name);
    return 0;
}

#endif
