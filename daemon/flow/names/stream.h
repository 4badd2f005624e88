/* Puts one direction of a TCP connection in order for a reader.
 *
 * A segment past a gap waits in a window. But the capture may have missed what the gap lacks, and
 * an old segment may belong to another connection. So a second reader tries each segment that is
 * out of place, and goes on from the latest one in which a message seemed to start. */
#pragma once

#include "flow/names/reader.h"
#include "flow/names/window.h"

struct segment {
    uint32_t sequence; /* of its payload */
    const uint8_t *payload;
    uint32_t size;
    bool is_syn;
    bool is_last; /* it has a FIN or a RST */
};

struct stream {
    struct reader main;
    struct reader second;
    struct byte_window window;
    struct heard heard;
    bool has_syn; /* it has had one that may begin another connection, at the next number */
    uint32_t syn_sequence;
    uint32_t unknown_bytes;
    uint32_t strays; /* segments in a row that lay past the window */
};

/* For the stream's first segment, before it is taken. */
void stream_init(struct stream *stream, const struct segment *segment, bool is_dns);

/* Returns false once the stream can give no more names. */
bool stream_take(struct stream *stream, const struct segment *segment, struct listener *listener);

/* Whether a name may be lost with it. */
bool stream_is_midway(const struct stream *stream);

/* Of unfinished messages, with their gaps. */
uint32_t stream_held_bytes(const struct stream *stream);

void stream_clear(struct stream *stream, struct meter *meter);
