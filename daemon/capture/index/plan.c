#include "capture/index/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "capture/frame.h"
#include "capture/index/extent.h"
#include "capture/index/index.h"

static bool may_skip(const struct wish *wish, const struct index *index, const struct span *span,
                     uint64_t offset)
{
    if (!wish_overlaps(wish, span->first_ns, span->last_ns))
        return true;
    if (!wish->query_for || span->families >> FAMILY_OTHER)
        return false;
    struct digest digest;
    for (uint64_t families = span->families; families;) {
        const struct query *query = wish->query_for(wish->context, take_lowest_bit(&families));
        if (!query || query->demands_nothing || !index_read_digest(index, span, offset, &digest) ||
            query_may_match(query, &digest))
            return false;
    }
    return true;
}

static void lay_ranges(const struct wish *wish, const struct index *index, uint64_t end,
                       struct input_file *input_file)
{
    size_t span_count = index ? index->span_count : 0;
    struct range *range = allocate((span_count + 1) * sizeof *range);
    input_file->ranges = range;
    uint64_t offset = sizeof(struct index_header);
    for (size_t i = 0; i < span_count; i++) {
        const struct span *span = &index->spans[i];
        if (may_skip(wish, index, span, offset)) {
            range->end = span->start;
            range += range->start < range->end;
            range->start = span->end;
        }
        offset += sizeof *span + span->filter_bytes;
    }
    range->end = end;
    input_file->range_count = (size_t)(range + 1 - input_file->ranges);
    /* A history of thousands of files is planned before any is read. */
    input_file->ranges =
        must(reallocarray((void *)input_file->ranges, input_file->range_count, sizeof *range));
}

/* The checksum is of the whole of a closed file. Otherwise a zero stands in for the header's flags.
 */
static void leave_out_checksum(struct input_file *input_file)
{
    size_t count = input_file->range_count += 2;
    struct range *ranges = must(reallocarray((void *)input_file->ranges, count, sizeof *ranges));
    memmove(ranges + 2, ranges, (count - 2) * sizeof *ranges);
    ranges[0] = (struct range){0, FRAME_FLAGS_AT};
    ranges[1] = (struct range){FRAME_ZERO_AT, FRAME_ZERO_AT + 1};
    ranges[2].start = FRAME_FLAGS_AT + 1;
    struct range *last = &ranges[count - 1];
    if (!input_file->needs_frame_end)
        last->end -= MIN(FRAME_CHECKSUM_BYTES, last->end - last->start);
    input_file->ranges = ranges;
}

/* A repaired file's header has no real times. */
static void note_latest(const struct index *index, uint64_t *latest_ns)
{
    if (!(index->header.flags & INDEX_OPEN) && index->header.last_ns != UINT64_MAX)
        *latest_ns = MAX(*latest_ns, index->header.last_ns);
    if (index->span_count)
        *latest_ns = MAX(*latest_ns, index->spans[index->span_count - 1].last_ns);
}

static bool plan_ranges(const struct wish *wish, struct index *index, int fd,
                        const struct stat *status, bool may_be_torn, struct input_file *input_file)
{
    uint64_t end = (uint64_t)status->st_size;
    uint64_t indexed = index ? index_read_spans(index, fd, end) : 0;
    struct extent whole =
        may_be_torn ? extent_find(fd, indexed, end, true) : (struct extent){end, false};
    input_file->needs_frame_end = whole.needs_frame_end;
    input_file->inode = status->st_ino;
    if (index && index->header.size_bytes > end)
        log_warning("%s has %" PRIu64 " bytes fewer than when it was indexed", input_file->path,
                    index->header.size_bytes - end);
    if (whole.end)
        lay_ranges(wish, index, whole.end, input_file);
    if (whole.needs_frame_end || (input_file->range_count > 1 && extent_has_checksum(fd)))
        leave_out_checksum(input_file);
    return whole.end;
}

int plan_file(const struct wish *wish, bool needs_header, struct input_file *input_file,
              uint64_t *latest_ns, struct error *error)
{
    int fd = open(input_file->path, O_RDONLY | O_CLOEXEC);
    /* The size comes last, so that a file that is closed meanwhile is not taken to have been whole.
     */
    struct index *index = fd < 0 ? NULL : index_open(input_file->path, false);
    bool may_be_torn =
        index ? index->header.flags & INDEX_OPEN : fd >= 0 && file_is_locked(input_file->path);
    struct stat status;
    int result = 0;
    if (fd < 0 || fstat(fd, &status)) {
        int cause = errno;
        result = fail_errno(error, "cannot open %s", input_file->path);
        errno = cause;
    } else if (needs_header || !index ||
               wish_overlaps(wish, index->header.first_ns, index->header.last_ns) ||
               !index_is_current(index, fd, (uint64_t)status.st_size)) {
        result = plan_ranges(wish, index, fd, &status, may_be_torn, input_file);
    }
    if (index)
        note_latest(index, latest_ns);
    if (result > 0 && fd < sysconf(_SC_OPEN_MAX) / 2)
        input_file->fd = fd;
    else if (fd >= 0)
        close(fd);
    index_free(index);
    return result;
}
