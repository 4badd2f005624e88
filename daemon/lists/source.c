/* gzread would be shorter, but it ends in silence at whatever does not start like a member. */
#include "lists/source.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zlib.h>

#include "base/signals.h"

#define GZIP_MAGIC "\x1f\x8b"
#define WITH_GZIP_HEADER 16

struct list_source {
    const char *path;
    FILE *file;
    bool is_compressed;
    bool is_in_member;
    z_stream stream; /* its input is what has been read and not used, compressed or not */
    uint8_t buffer[64 * KIB];
};

static int refuse(const struct list_source *source, const char *cause, struct error *error)
{
    return fail_usage(error, "cannot read %s: %s", source->path, cause);
}

/* Leaves no input only at the file's end. */
static int refill(struct list_source *source, struct error *error)
{
    if (source->stream.avail_in)
        return 0;
    source->stream.next_in = source->buffer;
    source->stream.avail_in = (uInt)fread(source->buffer, 1, sizeof source->buffer, source->file);
    return ferror(source->file) ? refuse(source, strerror(errno), error) : 0;
}

struct list_source *list_source_open(const char *path, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        fail_usage(error, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    struct list_source *source = allocate(sizeof *source);
    source->path = path;
    source->file = file;
    must(inflateInit2(&source->stream, WITH_GZIP_HEADER + MAX_WBITS) == Z_OK ? source : NULL);
    if (refill(source, error)) {
        signals_check_patience(error);
        list_source_close(source);
        return NULL;
    }
    source->is_compressed = memcmp(source->buffer, GZIP_MAGIC, 2) == 0;
    return source;
}

void list_source_close(struct list_source *source)
{
    inflateEnd(&source->stream);
    fclose(source->file);
    free(source);
}

static void copy(z_stream *stream)
{
    uInt size = MIN(stream->avail_in, stream->avail_out);
    stream->next_out = mempcpy(stream->next_out, stream->next_in, size);
    stream->avail_out -= size;
    stream->next_in += size;
    stream->avail_in -= size;
}

/* Returns what is wrong with the input, or NULL. */
static const char *decompress(struct list_source *source)
{
    z_stream *stream = &source->stream;
    if (!source->is_in_member && !*stream->next_in) {
        stream->next_in++;
        stream->avail_in--;
        return NULL;
    }
    if (!source->is_in_member && *stream->next_in != GZIP_MAGIC[0])
        return "something that is not gzip follows its compressed data; add entries with "
               "`gzip -c more.txt >> LIST`";
    int status = inflate(stream, Z_NO_FLUSH);
    source->is_in_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        status = inflateReset(stream);
    if (status == Z_BUF_ERROR)
        return "unexpected end of file";
    return status == Z_OK ? NULL : stream->msg ? stream->msg : zError(status);
}

ssize_t list_source_read(struct list_source *source, char *to, size_t size, struct error *error)
{
    z_stream *stream = &source->stream;
    stream->next_out = (uint8_t *)to;
    stream->avail_out = (uInt)size;
    while (stream->avail_out) {
        if (refill(source, error))
            return -1;
        if (!stream->avail_in && !source->is_in_member)
            break;
        const char *complaint = NULL;
        if (source->is_compressed)
            complaint = decompress(source);
        else
            copy(stream);
        if (complaint)
            return refuse(source, complaint, error);
    }
    return (ssize_t)(size - stream->avail_out);
}
