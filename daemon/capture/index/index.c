#include "capture/index/index.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/file.h"
#include "config/tunnel_ports.h"

#define MAGIC "gpucapix"
#define CACHED_MOST_BYTES GIB

static_assert(sizeof(struct index_header) == 64 && sizeof(struct span) == 64, "stored sizes");
static_assert(BYTE_ORDER == LITTLE_ENDIAN, "an index is stored as it lies in memory");

uint64_t index_fingerprint(const uint8_t *data, size_t size)
{
    return XXH3_64bits(data, size);
}

/* Both stored structs end in a check of the rest. */
static uint64_t check_of(const void *stored)
{
    return index_fingerprint(stored, offsetof(struct span, check));
}

static char *path_beside(const char *path)
{
    const char *name = basename(path);
    return text_format("%.*s.%s.idx", (int)(name - path), path, name);
}

char *index_path(const char *capture_path)
{
    char first;
    char *real = readlink(capture_path, &first, 1) > 0 ? realpath(capture_path, NULL) : NULL;
    char *result = path_beside(real ? real : capture_path);
    free(real);
    return result;
}

uint64_t index_fingerprint_at(int capture_fd, uint64_t end)
{
    uint8_t data[FINGERPRINT_BYTES];
    size_t size = MIN(end, sizeof data);
    return fd_read_at(capture_fd, data, size, end - size) ? index_fingerprint(data, size) : 0;
}

static uint32_t tunnel_fingerprint(void)
{
    char *text = tunnel_ports_spell(tunnel_ports_in_force());
    uint32_t fingerprint = (uint32_t)index_fingerprint((const uint8_t *)text, strlen(text));
    free(text);
    return fingerprint;
}

bool index_suits_tunnels(const struct index *index)
{
    return index->header.version > 1 && index->header.tunnel_ports == tunnel_fingerprint();
}

static bool write_header(struct index *index)
{
    index->header.check = check_of(&index->header);
    return pwrite(index->fd, &index->header, sizeof index->header, 0) == sizeof index->header;
}

struct index *index_create(const char *capture_path, int capture_fd, uint32_t flags)
{
    char *path = index_path(capture_path);
    struct index *index = allocate(sizeof *index);
    struct stat status;
    index->header = (struct index_header){MAGIC, INDEX_VERSION, flags, .last_ns = UINT64_MAX,
                                          .tunnel_ports = tunnel_fingerprint()};
    index->end = sizeof index->header;
    unlink(path);
    index->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (index->fd < 0 || fstat(capture_fd, &status) || !write_header(index)) {
        int cause = errno;
        unlink(path);
        index_free(index);
        index = NULL;
        errno = cause;
    } else {
        /* It tells who spoke, so it is no more open than its capture. Only root can give it away.
         */
        bool shares_group = fchown(index->fd, status.st_uid, status.st_gid) == 0 ||
                            fchown(index->fd, (uid_t)-1, status.st_gid) == 0;
        fchmod(index->fd, 0600 | (status.st_mode & (shares_group ? 0040 : 0)));
        index->header.first_ns = UINT64_MAX;
        index->header.last_ns = 0;
    }
    free(path);
    return index;
}

void index_cover(struct index *index, uint64_t first_ns, uint64_t last_ns)
{
    index->header.first_ns = MIN(index->header.first_ns, first_ns);
    index->header.last_ns = MAX(index->header.last_ns, last_ns);
}

bool index_append(struct index *index, struct digest *digest)
{
    size_t size = sizeof digest->span + span_filter_bytes(&digest->span);
    const uint8_t *flows = digest->filters + digest->span.key_filter_bytes;
    digest->span.key_filter_check =
        (uint32_t)index_fingerprint(digest->filters, digest->span.key_filter_bytes);
    digest->span.flow_filter_check =
        (uint32_t)index_fingerprint(flows, digest->span.flow_filter_bytes);
    digest->span.check = check_of(&digest->span);
    bool written = pwrite(index->fd, digest, size, (off_t)index->end) == (ssize_t)size;
    index->end += written ? size : 0;
    index->span_count += written;
    index->covers_all &= written;
    return written;
}

bool index_complete(struct index *index, int capture_fd)
{
    struct stat status;
    if (fstat(capture_fd, &status) || ftruncate(index->fd, (off_t)index->end))
        return false;
    index->header.flags &= ~(uint32_t)INDEX_OPEN;
    index->header.span_count = index->covers_all ? (uint32_t)index->span_count : 0;
    index->header.size_bytes = (uint64_t)status.st_size;
    index->header.fingerprint = index_fingerprint_at(capture_fd, (uint64_t)status.st_size);
    return write_header(index);
}

bool index_set_flags(struct index *index, uint32_t flags)
{
    index->header.flags = flags;
    return write_header(index);
}

uint32_t index_flags(const char *capture_path)
{
    struct index *index = index_open(capture_path, false);
    uint32_t flags = index ? index->header.flags : 0;
    index_free(index);
    return flags;
}

bool index_is_locked(const char *capture_path)
{
    char *path = index_path(capture_path);
    bool locked = file_is_locked(path);
    free(path);
    return locked;
}

struct index *index_adopt(int fd)
{
    struct index *index = allocate(sizeof *index);
    const struct index_header *header = &index->header;
    index->fd = fd;
    index->end = sizeof *header;
    if (index->fd >= 0 && fd_read_at(index->fd, &index->header, sizeof *header, 0) &&
        memcmp(header->magic, MAGIC, sizeof header->magic) == 0 && header->version &&
        header->version <= INDEX_VERSION && header->check == check_of(header))
        return index;
    index_free(index);
    return NULL;
}

/* It frees the path. */
static struct index *open_at(char *path, bool writable)
{
    int fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    free(path);
    return index_adopt(fd);
}

struct index *index_open(const char *capture_path, bool writable)
{
    return open_at(index_path(capture_path), writable);
}

bool index_read_times(const char *capture_path, uint64_t size_bytes, struct timespec touched,
                      uint64_t *first_ns, uint64_t *last_ns)
{
    struct index *index = open_at(path_beside(capture_path), false);
    struct stat status;
    bool is_sure =
        index && !(index->header.flags & ~(INDEX_UPLOADED | INDEX_OWNER)) &&
        index->header.size_bytes == size_bytes && fstat(index->fd, &status) == 0 &&
        (touched.tv_sec == status.st_mtim.tv_sec ? touched.tv_nsec <= status.st_mtim.tv_nsec
                                                 : touched.tv_sec < status.st_mtim.tv_sec);
    if (is_sure) {
        *first_ns = index->header.first_ns;
        *last_ns = index->header.last_ns;
    }
    index_free(index);
    return is_sure;
}

bool index_is_current(const struct index *index, int capture_fd, uint64_t capture_bytes)
{
    const struct index_header *header = &index->header;
    return !(header->flags & INDEX_OPEN) && header->size_bytes == capture_bytes &&
           header->fingerprint == index_fingerprint_at(capture_fd, header->size_bytes);
}

static bool is_sound(const struct span *span, uint64_t earliest, uint64_t latest)
{
    return span->check == check_of(span) && span->start >= earliest && span->start < span->end &&
           span->end <= latest && span->key_filter_bytes <= KEY_FILTER_MAX_BYTES &&
           span->flow_filter_bytes <= FLOW_FILTER_MAX_BYTES &&
           __builtin_popcount(span->key_filter_bytes) == 1 &&
           __builtin_popcount(span->flow_filter_bytes) <= 1;
}

/* Linux reads a file in order several times faster than in small steps, or than when it is asked to
 * read ahead. */
void index_bring_into_cache(const struct index *index)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere < 0)
        return;
    sendfile(nowhere, index->fd, &(off_t){0}, CACHED_MOST_BYTES);
    close(nowhere);
}

uint64_t index_read_spans(struct index *index, int capture_fd, uint64_t capture_bytes)
{
    struct span span;
    for (uint64_t reached = 0; fd_read_at(index->fd, &span, sizeof span, index->end) &&
                               is_sound(&span, reached, capture_bytes);
         reached = span.end) {
        if (index->span_count % 256 == 0)
            index->spans = must(reallocarray(index->spans, index->span_count + 256, sizeof span));
        index->spans[index->span_count++] = span;
        index->end += sizeof span + span_filter_bytes(&span);
    }
    /* A capture only grows, so one span that fits vouches for those before it. */
    for (; index->span_count; index->span_count--) {
        span = index->spans[index->span_count - 1];
        if (capture_fd < 0 || span.fingerprint == index_fingerprint_at(capture_fd, span.end))
            return span.end;
        index->end -= sizeof span + span_filter_bytes(&span);
    }
    return 0;
}

bool index_read_filter(const struct index *index, const struct span *span, uint64_t offset,
                       enum filter filter, struct digest *digest)
{
    bool is_keys = filter == FILTER_KEYS;
    size_t start = is_keys ? 0 : span->key_filter_bytes;
    size_t size = is_keys ? span->key_filter_bytes : span->flow_filter_bytes;
    digest->span = *span;
    return fd_read_at(index->fd, digest->filters + start, size, offset + sizeof *span + start) &&
           (is_keys ? span->key_filter_check : span->flow_filter_check) ==
               (uint32_t)index_fingerprint(digest->filters + start, size);
}

void index_free(struct index *index)
{
    if (!index)
        return;
    if (index->fd >= 0)
        close(index->fd);
    free(index->spans);
    free(index);
}
