#include "capture/store/repair.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/frame.h"
#include "capture/index/extent.h"
#include "capture/index/index.h"
#include "capture/store/disk_guard.h"
#include "capture/store/series.h"

/* Without an index a file must be walked from its start, while the service waits. */
#define WALK_MOST_BYTES GIB

const struct loss_period repair_no_crash = {UINT64_MAX, .cause = LOSS_CRASH};

/* Returns the new size. */
static int64_t trim(const struct listed *file, int fd, struct index *index, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status))
        return fail_errno(error, "cannot mend %s", file->path);
    uint64_t size = (uint64_t)status.st_size;
    bool never_closed = index && index->header.flags & INDEX_OPEN;
    struct extent whole =
        extent_find(fd, index ? index_read_spans(index, fd, size) : 0, size, never_closed);
    uint8_t found[sizeof frame_end];
    size_t added = whole.needs_frame_end ? sizeof frame_end : 0;
    bool has_checksum = added && extent_has_checksum(fd);
    bool is_whole = whole.end + added + (has_checksum ? FRAME_CHECKSUM_BYTES : 0) == size &&
                    fd_read_at(fd, found, added, whole.end) && memcmp(found, frame_end, added) == 0;
    if (is_whole || (!whole.end && !file->is_certain))
        return (int64_t)size;
    if ((has_checksum && pwrite(fd, &frame_start[FRAME_FLAGS_AT], 1, FRAME_FLAGS_AT) != 1) ||
        pwrite(fd, frame_end, added, (off_t)whole.end) != (ssize_t)added ||
        ftruncate(fd, (off_t)(whole.end + added)))
        return fail_errno(error, "cannot mend %s", file->path);
    /* Its age stays that of its packets. */
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, status.st_mtim});
    log_warning("%s was never closed: cut off an unfinished end of %" PRIu64 " bytes", file->path,
                size - whole.end);
    return (int64_t)(whole.end + added);
}

/* Each stripe broke off at its own time, so the others may have later packets than those it lost.
 */
static void widen(struct loss_period *crash, const struct listed *file, const struct index *index)
{
    uint64_t changed_ns = listing_changed_ns(file);
    uint64_t whole_ns = index && index->span_count ? index->spans[index->span_count - 1].last_ns
                                                   : changed_ns - MIN(changed_ns, SECOND);
    loss_period_join(crash, &(struct loss_period){whole_ns, MAX(whole_ns, changed_ns), .count = 1});
}

static int repair_open(const struct capture_settings *capture, const struct listed *file, int fd,
                       struct loss_period *crash, struct error *error)
{
    struct index *index = index_open(file->path, true);
    int64_t size = trim(file, fd, index, error);
    if (index && index->header.flags & INDEX_OPEN)
        widen(crash, file, index);
    if (size == 0 && file->is_certain) {
        log_info("%s was never closed, and is removed since it holds nothing", file->path);
        size = listing_remove(capture, file, error);
    } else if (size > 0 && index) {
        if (index->header.flags & INDEX_OPEN && capture->post_rotate.count)
            index->header.flags |= INDEX_QUEUED;
        /* The times of its last packets are not known. */
        index_cover(index, 0, UINT64_MAX);
        fsync(fd);
        index_complete(index, fd);
    }
    index_free(index);
    return size < 0 ? -1 : 0;
}

/* The latest may also have lost its index, or never have had one. */
static bool may_be_torn(const struct listed *file, bool is_latest)
{
    struct index *index = index_open(file->path, false);
    bool may = index ? (index->header.flags & INDEX_OPEN) ||
                           (is_latest && index->header.size_bytes != file->size_bytes)
                     : !file->size_bytes || (is_latest && file->size_bytes <= WALK_MOST_BYTES);
    index_free(index);
    return may;
}

void repair_file(const struct capture_settings *capture, const struct listed *file,
                 struct loss_period *crash)
{
    struct error error;
    int fd = series_may_be_opening(file) ? -1 : open(file->path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    if (!(flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) &&
        repair_open(capture, file, fd, crash, &error))
        log_warning("%s", error.text);
    close(fd);
}

void repair_record_crash(const struct capture_settings *capture, struct loss_period crash)
{
    struct disk_guard guard = {0};
    crash.count = 0;
    disk_guard_save_losses(&guard, capture, &(struct losses){.count = 1, .periods = {crash}});
    disk_guard_clear(&guard);
}

void repair_capture(const struct capture_settings *capture, const struct paths *spared,
                    struct paths *queued)
{
    struct listing listing;
    struct error error;
    if (listing_make(&listing, capture, &error))
        log_warning("%s", error.text);
    struct loss_period crash = repair_no_crash;
    size_t end = listing.count;
    while (end && file_is_locked(listing.files[end - 1].path))
        end--;
    for (size_t i = 0; i < end; i++) {
        const struct listed *file = &listing.files[i];
        /* A command may be writing a repacked one, and takes no lock on it. */
        if (file->is_repacked)
            continue;
        if (may_be_torn(file, i + capture_stripes(capture) >= end) &&
            !paths_have_file(spared, file->path) && !index_is_locked(file->path))
            repair_file(capture, file, &crash);
        if (capture->post_rotate.count &&
            (index_flags(file->path) & (INDEX_QUEUED | INDEX_OPEN)) == INDEX_QUEUED &&
            !paths_have_file(spared, file->path))
            paths_append(queued, file->path);
    }
    listing_clear(&listing);
    /* A lone stripe may have had two, while one was being closed. */
    if (crash.count > (capture->stripes > 1 ? 1 : 2))
        repair_record_crash(capture, crash);
}
