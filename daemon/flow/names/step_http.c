/* HTTP/1 requests, line by line. Bodies are passed over, so that the next request is found. A
 * reader's `left` is the request's Content-Length. */
#include <ctype.h>
#include <string.h>

#include "flow/names/request.h"
#include "lists/device/http.h"
#include "lists/text.h"

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define HTTP2_PREFACE_LINE "PRI * HTTP/2.0\r\n"

static bool starts_with(const uint8_t *line, uint32_t size, const char *word)
{
    return span_starts((struct span){(const char *)line, size}, word);
}

/* As http_next_line, but faster. */
static uint32_t line_size(const uint8_t *text, uint32_t size)
{
    const uint8_t *end = memchr(text, '\n', size);
    return end ? (uint32_t)(end + 1 - text) : 0;
}

/* From a line that ends. Anything too large to pass over gives STEP_MOST_BYTES. */
static uint32_t read_number(const uint8_t *text, unsigned base)
{
    uint64_t number = 0;
    while (isblank(*text))
        text++;
    for (; base == 16 ? isxdigit(*text) : isdigit(*text); text++)
        number = MIN(number * base + (isdigit(*text) ? *text - '0' : tolower(*text) - 'a' + 10),
                     STEP_MOST_BYTES);
    return (uint32_t)number;
}

static uint32_t pass_body(struct reading *reading, enum reader_state next, uint32_t line,
                          uint32_t body)
{
    return body + line < STEP_MOST_BYTES ? step_to(reading, next, line + body)
                                         : step_to(reading, READER_FINISHED, 0);
}

static void take_target(struct reading *reading, const uint8_t *line, uint32_t size)
{
    const uint8_t *target = line + http_method_size(line, size) + 1;
    const uint8_t *end = MAX((const uint8_t *)memrchr(line, ' ', size), target);
    const uint8_t *scheme_end = target;
    while (isalpha(*scheme_end))
        scheme_end++;
    if (starts_with(line, size, "CONNECT ")) {
        request_take_authority(reading, target, (size_t)(end - target));
        return;
    }
    if (scheme_end < end && starts_with(scheme_end, (uint32_t)(end - scheme_end), "://")) {
        target = scheme_end + strlen("://");
        target += request_take_authority(reading, target, (size_t)(end - target));
    }
    request_take_target(reading, target < end ? target : (const uint8_t *)"/",
                        MAX((size_t)(end - target), 1));
}

/* Returns where the name in a Host line starts, or 0 if it has not ended yet. */
static uint32_t find_host(const uint8_t *line, uint32_t size)
{
    uint32_t start = strlen("host:");
    while (start < size && isblank(line[start]))
        start++;
    uint8_t last = start < size && line[start] == '[' ? ']' : ':';
    uint32_t end = start;
    while (end < size && line[end] > ' ' && line[end] != last)
        end++;
    return end < size ? start : 0;
}

uint32_t step_http_request(struct reading *reading, const uint8_t *text, uint32_t size)
{
    uint32_t line = line_size(text, size);
    if (memchr(text, 0, line ? line : size))
        return step_to(reading, READER_UNKNOWN, 0);
    if (!line)
        return 0;
    if (starts_with(text, line, HTTP2_PREFACE_LINE))
        return step_to(reading, READER_HTTP2_FRAME, sizeof HTTP2_PREFACE - 1);
    if (starts_with(text, line, "PROXY "))
        return step_to(reading, READER_ANY, line);
    if (!http_request_line(text, line))
        return step_to(reading, READER_UNKNOWN, 0);
    take_target(reading, text, line);
    return step_to(reading, READER_HTTP_HEADER, line);
}

uint32_t step_http_header(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    uint32_t host =
        !(reader->flags & HTTP_HAS_HOST) && http_is_host(text, size) ? find_host(text, size) : 0;
    if (host) {
        reader->flags |= HTTP_HAS_HOST;
        request_take_authority(reading, text + host, size - host);
    }
    uint32_t line = line_size(text, size);
    if (starts_with(text, line, "content-length:"))
        reader->left = read_number(text + strlen("content-length:"), 10);
    /* In a request, the last coding must be "chunked". */
    if (starts_with(text, line, "transfer-encoding:"))
        reader->flags |= HTTP_IS_CHUNKED;
    if (!line || !http_is_line_end(text[0]))
        return line;
    bool is_chunked = reader->flags & HTTP_IS_CHUNKED;
    uint32_t body = reader->left;
    reader->left = reader->flags = 0;
    request_end(reading);
    return is_chunked ? step_to(reading, READER_HTTP_CHUNK, line)
                      : pass_body(reading, READER_ANY, line, body);
}

uint32_t step_http_chunk(struct reading *reading, const uint8_t *text, uint32_t size)
{
    if (http_is_line_end(text[0]))
        return 1;
    if (!isxdigit(text[0]))
        return step_to(reading, READER_UNKNOWN, 0);
    uint32_t line = line_size(text, size);
    if (!line)
        return 0;
    uint32_t chunk = read_number(text, 16);
    return pass_body(reading, chunk ? READER_HTTP_CHUNK : READER_HTTP_TRAILER, line, chunk);
}

uint32_t step_http_trailer(struct reading *reading, const uint8_t *text, uint32_t size)
{
    return http_is_line_end(text[0]) ? step_to(reading, READER_ANY, 0) : line_size(text, size);
}
