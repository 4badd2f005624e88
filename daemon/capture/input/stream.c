#include "capture/input/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <archive.h>

#include "capture/frame.h"

struct unpacker {
    struct stream stream;
    const struct origin *origin;
    struct vigil *vigil;
    int fd;
    size_t range;
    uint64_t done_in_range;
    struct archive *archive;
    uint64_t packed_bytes;
    bool ended;
    const uint8_t *unpacked; /* what libarchive has given, beyond what is ready */
    size_t unpacked_size;
    uint8_t *joined; /* what is ready, if it lay in several of libarchive's pieces */
    char packed[128 * KIB];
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

static ssize_t read_ranges(struct unpacker *unpacker)
{
    const struct origin *origin = unpacker->origin;
    for (; unpacker->range < origin->range_count; unpacker->range++, unpacker->done_in_range = 0) {
        struct range range = origin->ranges[unpacker->range];
        range.start += unpacker->done_in_range;
        if (range.start == range.end)
            continue;
        if (!unpacker->done_in_range && unpacker->range + 1 < origin->range_count)
            announce(unpacker->fd, origin->ranges[unpacker->range + 1]);
        ssize_t count =
            pread(unpacker->fd, unpacker->packed,
                  MIN(sizeof unpacker->packed, range.end - range.start), (off_t)range.start);
        unpacker->done_in_range += (uint64_t)MAX(count, 0);
        return count;
    }
    if (!origin->needs_frame_end || unpacker->range++ > origin->range_count)
        return 0;
    memcpy(unpacker->packed, frame_end, sizeof frame_end);
    return sizeof frame_end;
}

static la_ssize_t read_packed(struct archive *archive, void *context, const void **data)
{
    struct unpacker *unpacker = context;
    ssize_t count;
    (void)archive;
    do {
        if (!unpacker->stream.is_regular && !wait_for_input(unpacker))
            return 0;
        count = unpacker->origin->ranges
                    ? read_ranges(unpacker)
                    : read(unpacker->fd, unpacker->packed, sizeof unpacker->packed);
    } while (count < 0 && (errno == EINTR || errno == EAGAIN));
    if (count < 0)
        TEXT_SET(unpacker->stream.failure, strerror(errno));
    counter_add(&unpacker->vigil->bytes_read, (uint64_t)MAX(count, 0));
    unpacker->packed_bytes += (uint64_t)MAX(count, 0);
    *data = unpacker->packed;
    return count;
}

static void note_result(struct unpacker *unpacker, int result)
{
    const char *cause = archive_error_string(unpacker->archive);
    unpacker->ended = result != ARCHIVE_OK;
    /* Some of libarchive's filters end in silence at what they do not recognise. */
    if (result == ARCHIVE_EOF &&
        (uint64_t)archive_filter_bytes(unpacker->archive, -1) < unpacker->packed_bytes &&
        unpacker->stream.is_compressed)
        result = ARCHIVE_FATAL;
    if (result < ARCHIVE_OK && !*unpacker->stream.failure)
        TEXT_SET(unpacker->stream.failure,
                 cause ? cause : "its compressed data is truncated or damaged");
}

/* Returns whether there is any. */
static bool unpack(struct unpacker *unpacker)
{
    while (!unpacker->unpacked_size && !unpacker->ended)
        note_result(unpacker,
                    archive_read_data_block(unpacker->archive, (const void **)&unpacker->unpacked,
                                            &unpacker->unpacked_size, &(la_int64_t){0}));
    return !unpacker->ended;
}

bool stream_gather(struct stream *stream, size_t size)
{
    struct unpacker *unpacker = CONTAINER_OF(stream, struct unpacker, stream);
    if (!stream->ready_size && unpack(unpacker)) {
        stream->ready = unpacker->unpacked;
        stream->ready_size = unpacker->unpacked_size;
        unpacker->unpacked_size = 0;
    }
    if (stream->ready_size >= size || !stream->ready_size)
        return stream->ready_size;
    uint8_t *joined = memcpy(must(malloc(size)), stream->ready, stream->ready_size);
    free(unpacker->joined);
    stream->ready = unpacker->joined = joined;
    while (stream->ready_size < size && unpack(unpacker)) {
        size_t more = MIN(size - stream->ready_size, unpacker->unpacked_size);
        memcpy(joined + stream->ready_size, unpacker->unpacked, more);
        stream->ready_size += more;
        unpacker->unpacked += more;
        unpacker->unpacked_size -= more;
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
    struct archive *archive = unpacker->archive = must(archive_read_new());
    struct archive_entry *entry;
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_lz4(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    note_result(unpacker, archive_read_open(archive, unpacker, NULL, read_packed, NULL));
    if (!unpacker->ended)
        note_result(unpacker, archive_read_next_header(archive, &entry));
    unpacker->stream.is_compressed = archive_filter_count(archive) > 1;

    FILE *file = unpacker->stream.file = must(
        fopencookie(unpacker, "rb", (cookie_io_functions_t){.read = read_unpacked, .seek = tell}));
    setvbuf(file, unpacker->buffer, _IOFBF, sizeof unpacker->buffer);
    __fsetlocking(file, FSETLOCKING_BYCALLER);
}

struct stream *stream_open(const struct origin *origin, struct vigil *vigil, struct error *error)
{
    bool is_standard = strcmp(origin->path, "-") == 0;
    const char *name = is_standard ? "standard input" : origin->path;
    int fd = is_standard || origin->fd > 0 ? fcntl(origin->fd, F_DUPFD_CLOEXEC, 3)
                                           : open(origin->path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status)) {
        fail_errno(error, "cannot open %s", name);
        return NULL;
    }
    if (origin->inode && origin->inode != status.st_ino) {
        close(fd);
        fail(error, "%s has been replaced meanwhile", name);
        return NULL;
    }
    if (!origin->ranges)
        posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    /* Not zeroed, since a small file touches little of the buffers. */
    struct unpacker *unpacker = must(malloc(sizeof *unpacker));
    memset(unpacker, 0, offsetof(struct unpacker, packed));
    unpacker->origin = origin;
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
    archive_read_free(unpacker->archive);
    close(unpacker->fd);
    free(unpacker->joined);
    free(unpacker);
}
