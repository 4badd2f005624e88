/* A reader's steps, one for each of its states.
 *
 * A step gets all the bytes that have not been passed, which is at least one, and returns how many
 * it passes. That may be more than there are, up to STEP_MOST_BYTES. If it passes none and keeps
 * its state, it gets the same bytes again with more after them, and tells the same names first,
 * or raises the reading's count of names past them. */
#pragma once

#include "flow/names/reader.h"

#define STEP_MOST_BYTES (1u << 30)

typedef uint32_t reader_step(struct reading *reading, const uint8_t *text, uint32_t size);

reader_step step_dns, step_tls, step_socks, step_proxy_header;
reader_step step_http_request, step_http_header, step_http_chunk, step_http_trailer;
reader_step step_http2_frame, step_http2_block;

/* A reader's flags in HTTP/1, and in TLS. */
#define HTTP_HAS_HOST 1u
#define HTTP_IS_CHUNKED 2u
#define TLS_HAS_CHANGED 1u /* its ciphers */

/* Counts one more indicator of the message, and returns whether the listener is to hear of it. */
bool step_is_new(struct reading *reading);

void step_tell(struct reading *reading, const struct name *name);
void step_tell_text(struct reading *reading, const uint8_t *text, size_t size);

/* Returns `passed`. */
static inline uint32_t step_to(struct reading *reading, enum reader_state state, uint32_t passed)
{
    reading->reader->state = (uint8_t)state;
    return passed;
}
