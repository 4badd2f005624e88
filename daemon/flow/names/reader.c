#include <nghttp2/nghttp2.h>
#include <string.h>

#include "flow/names/steps.h"
#include "lists/device/hello.h"
#include "lists/device/http.h"

bool step_is_new(struct reading *reading)
{
    struct heard *heard = reading->heard;
    if (reading->name_count++ < reading->reader->name_count)
        return false;
    /* A message has fewer names than bytes. */
    uint32_t place = reading->position + reading->reader->name_count++;
    bool is_new = true;
    for (uint32_t i = 0; i < MIN(heard->count, HEARD_NAMES); i++)
        is_new &= heard->places[i] != place;
    if (is_new)
        heard->places[heard->count++ % HEARD_NAMES] = place;
    return is_new || reading->is_alone;
}

void step_tell(struct reading *reading, const struct name *name)
{
    if (step_is_new(reading))
        reading->listener->hear(reading->listener, name);
}

void step_tell_text(struct reading *reading, const uint8_t *text, size_t size)
{
    struct name name;
    name_set(&name, text, (uint32_t)size);
    step_tell(reading, &name);
}

/* On a port of DNS, a message's length could be taken for the shorter signs. */
static uint32_t step_any(struct reading *reading, const uint8_t *text, uint32_t size)
{
    static const char proxy_signature[] = "\r\n\r\n\0\r\nQUIT\n";
    if (tls_may_start(text, size, TLS_HANDSHAKE) && size <= TLS_RECORD_HEADER_BYTES)
        return 0;
    if (tls_may_start(text, size, TLS_HANDSHAKE) &&
        tls_is_read(text[TLS_RECORD_HEADER_BYTES], reading->listener->kinds))
        return step_to(reading, READER_TLS, 0);
    if (memcmp(text, proxy_signature, MIN(size, sizeof proxy_signature - 1)) == 0)
        return step_proxy_header(reading, text, size);
    if (http_may_start(text, size))
        return http_method_size(text, size) < size ? step_to(reading, READER_HTTP_REQUEST, 0) : 0;
    if (reading->reader->is_dns)
        return step_to(reading, READER_DNS, 0);
    if (tls_may_start(text, size, TLS_CHANGE_CIPHER_SPEC))
        return size < 2 ? 0 : step_to(reading, READER_TLS, 0);
    if (text[0] == 4 || text[0] == 5)
        return step_to(reading, READER_SOCKS, 0);
    return http_is_line_end(text[0]) ? 1 : step_to(reading, READER_UNKNOWN, 0);
}

static reader_step *const steps[READER_STATES] = {
    [READER_ANY] = step_any,
    [READER_DNS] = step_dns,
    [READER_TLS] = step_tls,
    [READER_SOCKS] = step_socks,
    [READER_HTTP_REQUEST] = step_http_request,
    [READER_HTTP_HEADER] = step_http_header,
    [READER_HTTP_CHUNK] = step_http_chunk,
    [READER_HTTP_TRAILER] = step_http_trailer,
    [READER_HTTP2_FRAME] = step_http2_frame,
    [READER_HTTP2_BLOCK] = step_http2_block,
};

/* Returns how many bytes the steps pass. */
static uint32_t take_steps(struct reading *reading, const uint8_t *text, uint32_t size)
{
    struct reader *reader = reading->reader;
    uint32_t at = 0;
    while (at < size && reader_is_alive(reader)) {
        unsigned state = reader->state;
        reading->name_count = 0;
        uint32_t passed = steps[state](reading, text + at, size - at);
        if (!passed && reader->state == state)
            break;
        reader->name_count = 0;
        reading->position += passed;
        at += passed;
    }
    return at;
}

void reader_feed(struct reader *reader, struct reading *reading, const uint8_t *bytes,
                 uint32_t size)
{
    struct meter *meter = reading->listener->meter;
    uint32_t start = reader->next - reader->pending_size;
    if (reader->pending) {
        reader->pending = meter_resize(meter, reader->pending, (size_t)reader->pending_size + size);
        memcpy(reader->pending + reader->pending_size, bytes, size);
        bytes = reader->pending;
        size += reader->pending_size;
    }
    reading->reader = reader;
    reading->position = start;
    uint32_t passed = take_steps(reading, bytes, size);
    uint32_t left = reader_is_alive(reader) ? size - MIN(passed, size) : 0;
    reader->next = start + MAX(passed, size);
    if (left > READER_PENDING_MOST_BYTES) {
        reading->listener->overflows++;
        reader->state = READER_FINISHED;
        left = 0;
    }
    reader->pending_size = left;
    if (bytes == reader->pending && left == size)
        return;
    uint8_t *pending = left ? memcpy(meter_resize(meter, NULL, left), bytes + passed, left) : NULL;
    meter_free(meter, reader->pending);
    reader->pending = pending;
}

bool reader_is_midway(const struct reader *reader)
{
    if (reader->state == READER_HTTP_HEADER)
        return !(reader->flags & HTTP_HAS_HOST);
    if (reader->state == READER_TLS && reader->record_left && !reader->left)
        return true;
    return reader->state == READER_HTTP2_FRAME || reader->state == READER_HTTP2_BLOCK ||
           (reader->state > READER_ANY && reader->pending);
}

void reader_clear(struct reader *reader, struct meter *meter)
{
    meter_free(meter, reader->pending);
    if (reader->inflater)
        nghttp2_hd_inflate_del(reader->inflater);
    meter_free(meter, reader->allocator);
    meter_free(meter, reader->request);
    *reader = (struct reader){reader->next, READER_UNKNOWN, .is_dns = reader->is_dns};
}
