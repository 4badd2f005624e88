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

/* A span's filters are read only once they are needed. */
struct judge {
    const struct wish *wish;
    const struct index *index;
    bool suits_tunnels;
    const struct span *span;
    uint64_t offset;
    const struct span *read[FILTER_KINDS]; /* the ones that the digest's filters are of */
    struct digest digest;
};

static bool has_filter(struct judge *judge, enum filter filter)
{
    if (judge->read[filter] != judge->span &&
        index_read_filter(judge->index, judge->span, judge->offset, filter, &judge->digest))
        judge->read[filter] = judge->span;
    return judge->read[filter] == judge->span;
}

static bool may_suit(struct judge *judge, const struct query *query)
{
    return !query || query->demands_nothing || !has_filter(judge, FILTER_KEYS) ||
           query_may_match(query, &judge->digest);
}

static bool may_suit_expression(struct judge *judge)
{
    const struct wish *wish = judge->wish;
    bool may = !wish->query_for || judge->span->families >> FAMILY_OTHER & 1;
    for (uint64_t left = judge->span->families & bits_below(FAMILY_OTHER); left && !may;)
        may = may_suit(judge, wish->query_for(wish->context, take_lowest_bit(&left)));
    return may;
}

static bool may_have_conversation(struct judge *judge)
{
    const struct wish *wish = judge->wish;
    const struct digest *digest = &judge->digest;
    return !judge->suits_tunnels || !judge->span->flow_filter_bytes ||
           !has_filter(judge, FILTER_FLOWS) ||
           digest_may_have_flow(digest, wish->datagrams, wish->datagram_count) ||
           ((!wish->flow_count || digest_may_have_flow(digest, wish->flows, wish->flow_count)) &&
            may_suit(judge, wish->inner));
}

/* A first fragment leads to the later ones, even if the expression wants only those. */
static bool is_needed(struct judge *judge, bool *may_have_firsts)
{
    const struct wish *wish = judge->wish;
    const struct span *span = judge->span;
    if (!wish_overlaps(wish, span->first_ns, span->last_ns))
        return false;
    if (wish->flow_count || wish->inner) {
        if (!may_have_conversation(judge))
            return span->families & SPAN_HAS_LOSSES;
        if (!judge->suits_tunnels || (span->families & SPAN_HAS_FIRST_FRAGMENTS))
            return *may_have_firsts = true;
    }
    return (span->families & SPAN_HAS_LOSSES) || may_suit_expression(judge);
}

/* For an index that is about this very file. */
static bool covers_all(const struct index *index)
{
    return index->span_count && index->span_count == index->header.span_count;
}

/* Returns whether any span is needed. */
static bool lay_ranges(struct judge *judge, uint64_t end, struct input_file *input_file)
{
    size_t span_count = judge->index ? judge->index->span_count : 0;
    struct range *range = allocate((span_count + 1) * sizeof *range);
    bool needs_any = false;
    input_file->ranges = range;
    judge->offset = sizeof(struct index_header);
    for (size_t i = 0; i < span_count; i++) {
        const struct span *span = judge->span = &judge->index->spans[i];
        if (is_needed(judge, &input_file->may_have_firsts)) {
            needs_any = true;
        } else {
            range->end = span->start;
            range += range->start < range->end;
            range->start = span->end;
        }
        judge->offset += sizeof *span + span_filter_bytes(span);
    }
    range->end = end;
    input_file->range_count = (size_t)(range + 1 - input_file->ranges);
    /* A history of thousands of files is planned before any is read. */
    input_file->ranges =
        must(reallocarray((void *)input_file->ranges, input_file->range_count, sizeof *range));
    return needs_any;
}

/* Returns whether the file is needed. With `is_covered`, it has no packet outside the spans. */
static bool choose(struct judge *judge, uint64_t end, bool is_covered, bool needs_header,
                   struct input_file *input_file)
{
    input_file->may_have_firsts = !is_covered;
    if (lay_ranges(judge, end, input_file) || !is_covered || needs_header)
        return true;
    free((void *)input_file->ranges);
    input_file->ranges = NULL;
    return false;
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
                        const struct stat *status, bool may_be_torn, bool needs_header,
                        struct input_file *input_file)
{
    uint64_t end = (uint64_t)status->st_size;
    if (index && (wish->query_for || wish->inner || wish->flow_count))
        index_bring_into_cache(index);
    uint64_t indexed = index ? index_read_spans(index, fd, end) : 0;
    struct extent whole =
        may_be_torn ? extent_find(fd, indexed, end, true) : (struct extent){end, false};
    input_file->needs_frame_end = whole.needs_frame_end;
    input_file->inode = status->st_ino;
    if (index && index->header.size_bytes > end)
        log_warning("%s has %" PRIu64 " bytes fewer than when it was indexed", input_file->path,
                    index->header.size_bytes - end);
    struct judge judge = {wish, index, .suits_tunnels = index && index_suits_tunnels(index)};
    if (!whole.end ||
        !choose(&judge, whole.end, index && covers_all(index) && index_is_current(index, fd, end),
                needs_header, input_file))
        return false;
    if (whole.needs_frame_end || (input_file->range_count > 1 && extent_has_checksum(fd)))
        leave_out_checksum(input_file);
    return true;
}

bool plan_remote(const struct wish *wish, struct index *index, uint64_t size_bytes,
                 bool has_checksum, struct input_file *input_file)
{
    struct judge judge = {wish, index, .suits_tunnels = true};
    if (index && !wish_overlaps(wish, index->header.first_ns, index->header.last_ns))
        return false;
    if (index)
        index_read_spans(index, -1, size_bytes);
    if (!choose(&judge, size_bytes, index && covers_all(index), false, input_file))
        return false;
    if (input_file->range_count > 1 && has_checksum)
        leave_out_checksum(input_file);
    return true;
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
        result = plan_ranges(wish, index, fd, &status, may_be_torn, needs_header, input_file);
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
