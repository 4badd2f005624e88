#include "capture/input/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/frame.h"
#include "capture/input/codec.h"

/* A command may have compressed a file that was compressed already. */
#define MAX_LAYERS 4
#define LAYER_BYTES (128 * KIB)

/* The first layer is the file, and each further one decompresses the one before. */
struct layer {
    const struct codec *codec;
    void *state;       /* NULL between members */
    bool had_member;   /* a whole one */
    bool is_under_way; /* the member in hand has given something */
    bool ended;
    const uint8_t *data; /* what it has given, and the next has not taken */
    size_t size;
    uint8_t *buffer;
};

struct unpacker {
    struct stream stream;
    const struct input_file *input_file;
    struct vigil *vigil;
    int fd;
    size_t range;
    uint64_t done_in_range;
    struct layer layers[MAX_LAYERS];
    struct layer *last;
    uint8_t *joined; /* what is ready, if it lay in several of the last layer's pieces */
    char buffer[16 * KIB];
};

static bool wait_for_input(const struct unpacker *unpacker)
{
    struct vigil *vigil = unpacker->vigil;
    for (int timeout_ms = 0; !vigil->gave_up; timeout_ms = 50) {
        if (poll(&(struct pollfd){.fd = unpacker->fd, .events = POLLIN}, 1, timeout_ms) > 0)
            return true;
        vigil->gave_up = vigil->keeps_waiting && !vigil->keeps_waiting(vigil->context);
    }
    return false;
}

/* The kernel cannot foresee a jump. */
static void announce(int fd, struct range range)
{
    if (range.start < range.end)
        posix_fadvise(fd, (off_t)range.start, (off_t)MIN(range.end - range.start, 2 * MIB),
                      POSIX_FADV_WILLNEED);
}

static ssize_t read_at(struct unpacker *unpacker, uint8_t *to, size_t size, uint64_t offset)
{
    struct remote *remote = unpacker->input_file->remote;
    if (!remote)
        return pread(unpacker->fd, to, size, (off_t)offset);
    struct error error;
    ssize_t count = remote->read(remote, to, size, offset, &error);
    if (count < 0)
        TEXT_SET(unpacker->stream.failure, error.text);
    return MAX(count, 0);
}

static ssize_t read_ranges(struct unpacker *unpacker, uint8_t *to, size_t room)
{
    const struct input_file *input_file = unpacker->input_file;
    for (; unpacker->range < input_file->range_count;
         unpacker->range++, unpacker->done_in_range = 0) {
        struct range range = input_file->ranges[unpacker->range];
        range.start += unpacker->done_in_range;
        if (range.start == range.end)
            continue;
        if (!input_file->remote && !unpacker->done_in_range &&
            unpacker->range + 1 < input_file->range_count)
            announce(unpacker->fd, input_file->ranges[unpacker->range + 1]);
        ssize_t count = read_at(unpacker, to, MIN(room, range.end - range.start), range.start);
        unpacker->done_in_range += (uint64_t)MAX(count, 0);
        return count;
    }
    if (!input_file->needs_frame_end || unpacker->range++ > input_file->range_count)
        return 0;
    memcpy(to, frame_end, sizeof frame_end);
    return sizeof frame_end;
}

/* Returns 0 at the end, or after a failure. */
static size_t read_file(struct unpacker *unpacker, uint8_t *to, size_t room)
{
    ssize_t count;
    do {
        if (!unpacker->stream.is_regular && !wait_for_input(unpacker))
            return 0;
        count = unpacker->input_file->ranges ? read_ranges(unpacker, to, room)
                                             : read(unpacker->fd, to, room);
    } while (count < 0 && (errno == EINTR || errno == EAGAIN));
    if (count < 0)
        TEXT_SET(unpacker->stream.failure, strerror(errno));
    counter_add(&unpacker->vigil->bytes_read, (uint64_t)MAX(count, 0));
    return (size_t)MAX(count, 0);
}

/* With no cause, the input has ended within a member. */
static void note_damage(struct stream *stream, struct layer *layer, const char *cause)
{
    const char *name = layer->codec->name;
    layer->ended = true;
    if (*stream->failure)
        return;
    if (layer->had_member && !layer->is_under_way)
        snprintf(stream->failure, sizeof stream->failure,
                 "what follows its %s data is truncated, damaged or not %s", name, name);
    else if (cause)
        snprintf(stream->failure, sizeof stream->failure,
                 "its %s data is damaged (%s), so packets already read from it may be altered",
                 name, cause);
    else
        snprintf(stream->failure, sizeof stream->failure, "its %s data is truncated", name);
}

static bool fill(struct unpacker *unpacker, struct layer *layer);

/* Returns whether there is another. */
static bool begin_member(struct unpacker *unpacker, struct layer *layer)
{
    struct layer *source = layer - 1;
    for (; fill(unpacker, source); source->data++, source->size--) {
        if (*source->data || !layer->codec->allows_padding) {
            layer->state = layer->codec->begin();
            layer->is_under_way = false;
            return true;
        }
    }
    return false;
}

/* Returns as read_file. It waits for input only when it has nothing to give. */
static size_t decompress(struct unpacker *unpacker, struct layer *layer, uint8_t *to, size_t room)
{
    struct layer *source = layer - 1;
    while (!layer->ended && (layer->state || begin_member(unpacker, layer))) {
        struct codec_buffers buffers = {source->data, source->size, to, .out_size = room};
        enum codec_result result = layer->codec->step(layer->state, &buffers);
        source->data += buffers.in_used;
        source->size -= buffers.in_used;
        layer->is_under_way |= buffers.out_used > 0;
        if (result == CODEC_FAILED) {
            note_damage(&unpacker->stream, layer, buffers.cause);
        } else if (result == CODEC_ENDED) {
            layer->codec->end(layer->state);
            layer->state = NULL;
            layer->had_member = true;
        } else if (!buffers.in_used && !buffers.out_used && !fill(unpacker, source)) {
            note_damage(&unpacker->stream, layer, NULL);
        }
        if (buffers.out_used)
            return buffers.out_used;
    }
    return 0;
}

/* Adds to what the layer holds, which must start its buffer. */
static void read_more(struct unpacker *unpacker, struct layer *layer)
{
    uint8_t *to = layer->buffer + layer->size;
    size_t room = LAYER_BYTES - layer->size;
    size_t count =
        layer->codec ? decompress(unpacker, layer, to, room) : read_file(unpacker, to, room);
    layer->data = layer->buffer;
    layer->size += count;
    layer->ended |= !count;
}

/* Returns whether the layer then holds anything. */
static bool fill(struct unpacker *unpacker, struct layer *layer)
{
    if (!layer->size && !layer->ended)
        read_more(unpacker, layer);
    return layer->size;
}

bool stream_gather(struct stream *stream, size_t size)
{
    struct unpacker *unpacker = CONTAINER_OF(stream, struct unpacker, stream);
    struct layer *last = unpacker->last;
    if (!stream->ready_size && fill(unpacker, last)) {
        stream->ready = last->data;
        stream->ready_size = last->size;
        last->size = 0;
    }
    if (stream->ready_size >= size || !stream->ready_size)
        return stream->ready_size;
    uint8_t *joined = memcpy(must(malloc(size)), stream->ready, stream->ready_size);
    free(unpacker->joined);
    stream->ready = unpacker->joined = joined;
    while (stream->ready_size < size && fill(unpacker, last)) {
        size_t more = MIN(size - stream->ready_size, last->size);
        memcpy(joined + stream->ready_size, last->data, more);
        stream->ready_size += more;
        last->data += more;
        last->size -= more;
    }
    return stream->ready_size == size;
}

static ssize_t read_unpacked(void *cookie, char *data, size_t size)
{
    struct stream *stream = &((struct unpacker *)cookie)->stream;
    if (!stream_peek(stream, 1))
        return *stream->failure ? -1 : 0;
    if (stream->position < STREAM_HEAD_BYTES)
        size = MIN(size, STREAM_HEAD_BYTES - stream->position);
    size = MIN(size, stream->ready_size);
    memcpy(data, stream->ready, size);
    stream_skip(stream, size);
    return (ssize_t)size;
}

/* Enough for ftello. */
static int tell(void *cookie, off64_t *offset, int whence)
{
    bool stays = whence == SEEK_CUR && *offset == 0;
    *offset = (off64_t)((const struct unpacker *)cookie)->stream.position;
    return stays ? 0 : -1;
}

static void start_unpacking(struct unpacker *unpacker)
{
    for (struct layer *layer = unpacker->layers;; layer++) {
        unpacker->last = layer;
        /* Some CPUs copy from the page cache slowly to just past the start of a page. */
        layer->buffer = must(aligned_alloc(4 * KIB, LAYER_BYTES));
        while (layer->size < CODEC_MAGIC_MAX_BYTES && !layer->ended)
            read_more(unpacker, layer);
        if (layer == &unpacker->layers[MAX_LAYERS - 1] ||
            !(layer[1].codec = codec_of(layer->data, layer->size)))
            break;
        unpacker->stream.is_compressed = true;
    }

    FILE *file = unpacker->stream.file = must(
        fopencookie(unpacker, "rb", (cookie_io_functions_t){.read = read_unpacked, .seek = tell}));
    setvbuf(file, unpacker->buffer, _IOFBF, sizeof unpacker->buffer);
    __fsetlocking(file, FSETLOCKING_BYCALLER);
}

/* Returns the descriptor. */
static int open_local(const struct input_file *input_file, const char *name, struct stat *status,
                      struct error *error)
{
    int fd = name != input_file->path || input_file->fd > 0
                 ? fcntl(input_file->fd, F_DUPFD_CLOEXEC, 3)
                 : open(input_file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status))
        return fail_errno(error, "cannot open %s", name);
    if (input_file->inode && input_file->inode != status->st_ino) {
        close(fd);
        return fail(error, "%s has been replaced meanwhile", name);
    }
    if (!input_file->ranges)
        posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    return fd;
}

struct stream *stream_open(const struct input_file *input_file, struct vigil *vigil,
                           struct error *error)
{
    const char *name = strcmp(input_file->path, "-") ? input_file->path : "standard input";
    struct stat status = {.st_mode = S_IFREG};
    int fd = -1;
    if (!input_file->remote && (fd = open_local(input_file, name, &status, error)) < 0)
        return NULL;
    /* Not zeroed, since a small file touches little of the buffers. */
    struct unpacker *unpacker = must(malloc(sizeof *unpacker));
    memset(unpacker, 0, offsetof(struct unpacker, buffer));
    unpacker->input_file = input_file;
    unpacker->vigil = vigil;
    unpacker->fd = fd;
    unpacker->stream.name = name;
    unpacker->stream.is_regular = S_ISREG(status.st_mode);
    unpacker->stream.size_bytes = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    start_unpacking(unpacker);
    return &unpacker->stream;
}

void stream_free(struct stream *stream)
{
    struct unpacker *unpacker = CONTAINER_OF(stream, struct unpacker, stream);
    for (struct layer *layer = unpacker->layers; layer <= unpacker->last; layer++) {
        if (layer->state)
            layer->codec->end(layer->state);
        free(layer->buffer);
    }
    if (unpacker->input_file->remote)
        unpacker->input_file->remote->rest(unpacker->input_file->remote);
    else
        close(unpacker->fd);
    free(unpacker->joined);
    free(unpacker);
}
