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

/* A reader's flags in HTTP/1. */
#define HTTP_HAS_HOST 1u
#define HTTP_IS_CHUNKED 2u

void step_tell(struct reading *reading, const struct name *name);

void step_tell_text(struct reading *reading, const uint8_t *text, size_t size);

/* Tells the host of "user@host:port/path", of which all but the host may be left out. */
void step_tell_authority(struct reading *reading, const uint8_t *text, size_t size);

/* Returns `passed`. */
static inline uint32_t step_to(struct reading *reading, enum reader_state state, uint32_t passed)
{
    reading->reader->state = (uint8_t)state;
    return passed;
}
