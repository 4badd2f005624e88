/* The bytes of a file or a pipe, decompressed if need be. Whatever precedes any damage is given. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/counter.h"
#include "base/error.h"
#include "config/tunnel_ports.h"

struct range {
    uint64_t start;
    uint64_t end;
};

/* A file that is not on this host. */
struct remote {
    /* Gives at least one byte, or fails. */
    ssize_t (*read)(struct remote *remote, uint8_t *to, size_t size, uint64_t offset,
                    struct error *error);
    void (*rest)(struct remote *remote); /* it will not be read for now */
    const char *sensor;                  /* its interfaces are named after this */
    uint64_t first_ns;                   /* no packet in it is earlier */
    struct tunnel_ports tunnel_ports;
    bool is_sample; /* it is opened at once, to learn its sensor's kind of link */
};

struct input_file {
    const char *path; /* "-" is standard input */
    int fd;           /* if above 0, this is read instead, and the path only names it */
    ino_t inode;      /* if not 0, the path must still lead to this */

    struct remote *remote; /* if not NULL, likewise; it needs ranges */

    /* If there are any, only these parts are read, end to end. */
    const struct range *ranges;
    size_t range_count;
    bool needs_frame_end; /* after those */
    bool may_have_firsts; /* first fragments, in those */
};

/* What a thread's streams share. */
struct vigil {
    /* Called regularly while a pipe is quiet. To give up is to end the stream. May be NULL. */
    bool (*keeps_waiting)(void *context);
    void *context;
    bool gave_up;
    counter bytes_read;
};

struct stream {
    const char *name;
    FILE *file;
    uint64_t size_bytes; /* before decompression; 0 for a pipe */
    bool is_regular;
    bool is_compressed;
    char failure[256]; /* why `file` has an error */

    /* What has been unpacked, and neither skipped nor given to `file`. */
    const uint8_t *ready;
    size_t ready_size;
    uint64_t position;
};

/* `file` does not read ahead within so many of the first bytes, which is a pcap file's header. */
#define STREAM_HEAD_BYTES 24

/* The input file must outlive it. Returns NULL on failure. */
struct stream *stream_open(const struct input_file *input_file, struct vigil *vigil,
                           struct error *error);

/* Makes `ready` hold that many bytes, and returns false if the stream ends first. */
bool stream_gather(struct stream *stream, size_t size);

/* These two bypass `file`, so it must not have read ahead. The bytes last until the next look. */
static inline const uint8_t *stream_peek(struct stream *stream, size_t size)
{
    return size <= stream->ready_size || stream_gather(stream, size) ? stream->ready : NULL;
}

static inline void stream_skip(struct stream *stream, size_t size)
{
    stream->ready += size;
    stream->ready_size -= size;
    stream->position += size;
}

/* The caller has closed `file`, or has had libpcap do so. */
void stream_free(struct stream *stream);
