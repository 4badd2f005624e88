#include "capture/store/retention.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "capture/index/index.h"
#include "capture/store/ownership.h"
#include "capture/store/series.h"

/* People change the folder too. */
#define LOOK_AGAIN_NS (60 * SECOND)
#define BUSY_NS SECOND
/* For each stripe, so many of the newest files are looked at to find the open ones. */
#define OPEN_SEARCH_FILES 16

static uint64_t with_index(uint64_t size_bytes)
{
    return size_bytes + size_bytes / 50;
}

static int compare_writes(const void *first, const void *second)
{
    const struct listed *one = first;
    const struct listed *other = second;
    if (one->written_ns != other->written_ns)
        return one->written_ns < other->written_ns ? -1 : 1;
    return (one->sequence > other->sequence) - (one->sequence < other->sequence);
}

/* A file that was stamped while the clock was ahead is at least as old as the next one. A slow
 * stripe's file may have a low number and recent packets. */
static void order_by_age(const struct capture_settings *capture, struct listing *listing)
{
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint64_t next_ns = now_ns;
    for (size_t i = listing->count; i--;) {
        uint64_t changed_ns = listing_changed_ns(&listing->files[i]);
        listing->files[i].written_ns = next_ns = changed_ns > now_ns ? next_ns : changed_ns;
    }
    if (capture->stripes > 1 && listing->count)
        qsort(listing->files, listing->count, sizeof *listing->files, compare_writes);
}

static void warn(struct retention *retention, const struct error *error)
{
    if (clock_now() < retention->quiet_until_ns)
        return;
    retention->quiet_until_ns = clock_now() + 3600 * SECOND;
    log_warning("capture \"%s\" may outgrow its limits: %s", retention->capture->name, error->text);
}

/* Returns false if its index does not tell. */
static bool read_times(const struct listed *file, uint64_t *first_ns, uint64_t *last_ns)
{
    struct index *index = index_open(file->path, false);
    bool is_known =
        index && !(index->header.flags & INDEX_OPEN) && index->header.last_ns != UINT64_MAX;
    *first_ns = is_known ? index->header.first_ns : 0;
    *last_ns = is_known ? index->header.last_ns : file->written_ns;
    index_free(index);
    return is_known;
}

/* Other stripes keep their share of the file's time, which extractions must know to be partial. The
 * capture may have had stripes only before a reload. The file is not the listing's last. */
static void record_gap(struct retention *retention, const struct listed *file)
{
    struct losses losses = {.count = 1, .periods = {{.cause = LOSS_RETENTION}}};
    uint64_t next_first_ns;
    uint64_t ignored;
    bool is_known = read_times(file, &ignored, &losses.periods->last_ns);
    if (retention->capture->stripes > 1 ||
        (is_known && read_times(file + 1, &next_first_ns, &ignored) &&
         next_first_ns < losses.periods->last_ns))
        disk_guard_save_losses(retention->guard, retention->capture, &losses);
}

/* A loss is recorded before the deletion, so it must not be recorded of a file that will stay. */
static bool is_protected(const struct listed *file)
{
    char *folder = file_folder_of(file->path);
    struct statx status;
    bool is = (faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) &&
               (errno == EACCES || errno == EPERM || errno == EROFS)) ||
              (statx(AT_FDCWD, file->path, 0, 0, &status) == 0 &&
               status.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND));
    free(folder);
    return is;
}

/* Returns whether it has gone, or will when its disk answers. */
static bool try_to_remove(struct retention *retention, const struct listed *file)
{
    struct error error;
    if (paths_have_file(retention->spared, file->path))
        return false;
    if (!is_protected(file))
        record_gap(retention, file);
    /* A copy that the command has made must not then pass for a new file. */
    if (retention->capture->upload && !file->is_repacked)
        post_rotate_describe_repacked(file->path);
    if (disk_guard_remove(retention->guard, retention->capture, file, &error) == 0)
        return true;
    warn(retention, &error);
    return false;
}

/* What the files take, less those that have gone or soon will. */
struct usage {
    uint64_t files;
    uint64_t bytes;
};

static bool is_excessive(const struct capture_settings *capture, struct usage usage)
{
    return (capture->keep_files && usage.files > capture->keep_files) ||
           (capture->keep_bytes && usage.bytes > capture->keep_bytes);
}

static void deduct(struct usage *usage, const struct listed *file)
{
    usage->files -= !file->is_copy;
    usage->bytes -= file->size_bytes + file->index_bytes;
}

static bool is_in_use(const struct retention *retention, const struct listed *file)
{
    char *original = listing_original(file);
    bool is = post_rotate_is_working_on(retention->post_rotate, file->path) ||
              series_may_be_opening(file) || file_is_locked(file->path) ||
              index_is_locked(original);
    free(original);
    return is || disk_guard_is_stalled(retention->guard, file->folder);
}

static bool is_unprocessed(const struct retention *retention, const struct listed *file)
{
    if (!retention->capture->post_rotate.count || file->is_repacked)
        return false;
    return index_flags(file->path) & INDEX_QUEUED ||
           (!file->index_bytes && post_rotate_has(retention->post_rotate, file->path));
}

static bool is_not_uploaded(const struct retention *retention, const struct listed *file)
{
    return !file->is_copy && file->size_bytes &&
           ownership_awaits_upload(retention->capture, ownership_read(file));
}

static bool is_queued(const struct retention *retention, const struct listed *file)
{
    return is_unprocessed(retention, file) || is_not_uploaded(retention, file);
}

static void remove_queued(struct retention *retention, const struct listed *file,
                          struct usage *usage)
{
    const struct capture_settings *capture = retention->capture;
    bool was_unprocessed = is_unprocessed(retention, file);
    bool was_not_uploaded = is_not_uploaded(retention, file);
    struct losses losses = {.count = 1, .periods = {{.cause = LOSS_NOT_UPLOADED}}};
    read_times(file, &losses.periods->first_ns, &losses.periods->last_ns);
    /* First, since a capture that had this path looks for losses only while it finds files. */
    if (was_not_uploaded && losses.periods->first_ns <= losses.periods->last_ns &&
        !paths_have_file(retention->spared, file->path) && !is_protected(file))
        disk_guard_save_losses(retention->guard, capture, &losses);
    if (!try_to_remove(retention, file))
        return;
    deduct(usage, file);
    counter_add(&retention->sink->deleted_unprocessed, was_unprocessed);
    counter_add(&retention->sink->uploads[UPLOAD_DELETED], was_not_uploaded);
    if (was_unprocessed)
        log_warning("deleted %s before %s had run on it, to keep capture \"%s\" within its limits",
                    file->path, capture->post_rotate.items[0], capture->name);
    if (was_not_uploaded)
        log_warning("deleted %s before it was uploaded, to keep capture \"%s\" within its limits",
                    file->path, capture->name);
}

/* Returns the time until another file is due to go. */
static uint64_t remove_surplus(struct retention *retention, const struct listing *listing,
                               struct usage *usage)
{
    const struct capture_settings *capture = retention->capture;
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint64_t pause_ns = LOOK_AGAIN_NS;
    size_t *queued = allocate((listing->count + 1) * sizeof *queued);
    size_t queued_count = 0;
    for (size_t i = 0; i + 1 < listing->count; i++) {
        const struct listed *file = &listing->files[i];
        uint64_t expiry_ns = capture->keep_ns ? file->written_ns + capture->keep_ns : UINT64_MAX;
        bool has_expired = expiry_ns <= now_ns;
        if (!file->is_certain || file->is_open)
            continue;
        if (!has_expired)
            pause_ns = MIN(pause_ns, expiry_ns - now_ns);
        if (!has_expired && !is_excessive(capture, *usage))
            continue;
        if (is_in_use(retention, file)) {
            /* It will go soon, so no newer one goes in its stead. */
            pause_ns = MIN(pause_ns, BUSY_NS);
            deduct(usage, file);
        } else if (!is_queued(retention, file)) {
            if (try_to_remove(retention, file))
                deduct(usage, file);
        } else if (has_expired || !(capture->upload || is_unprocessed(retention, file))) {
            /* What an earlier capture has left may never be uploaded, so it gets no respite. */
            remove_queued(retention, file, usage);
        } else {
            queued[queued_count++] = i;
        }
    }
    for (size_t i = 0; i < queued_count && is_excessive(capture, *usage); i++)
        remove_queued(retention, &listing->files[queued[i]], usage);
    free(queued);
    return pause_ns;
}

/* A lone stripe's is the latest. Returns how many it has found. */
static unsigned find_open(struct listing *listing, size_t stripes)
{
    unsigned found = 0;
    for (size_t back = 1;
         back <= MIN(listing->count, OPEN_SEARCH_FILES * stripes) && found < stripes; back++) {
        struct listed *file = &listing->files[listing->count - back];
        found += file->is_open = stripes == 1 || file_is_locked(file->path);
    }
    return found;
}

void retention_sweep(struct retention *retention, bool growing)
{
    const struct capture_settings *capture = retention->capture;
    struct listing listing;
    struct error error;
    if (listing_make(&listing, capture, &error))
        warn(retention, &error);

    unsigned stripes = capture_stripes(capture);
    uint64_t full_bytes = growing ? with_index(capture->rotate_bytes) : 0;
    uint64_t reserved = (stripes - find_open(&listing, stripes)) * full_bytes;
    order_by_age(capture, &listing);
    struct usage usage = {0};
    for (const struct listed *file = listing.files; file < listing.files + listing.count; file++) {
        uint64_t size_bytes = file->is_certain ? file->size_bytes + file->index_bytes : 0;
        usage.files += file->is_certain && !file->is_copy;
        if (file->is_open)
            reserved += MAX(size_bytes, full_bytes);
        else
            usage.bytes += size_bytes;
    }
    usage.bytes += reserved;

    retention->due_ns = clock_now() + remove_surplus(retention, &listing, &usage);
    retention->due_bytes = UINT64_MAX;
    if (capture->keep_bytes && usage.bytes <= capture->keep_bytes && usage.files > stripes)
        retention->due_bytes = (capture->keep_bytes - usage.bytes + reserved) / stripes / 51 * 50;
    listing_clear(&listing);
}
