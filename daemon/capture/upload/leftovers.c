#include "capture/upload/leftovers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/index/index.h"
#include "capture/store/housekeeping.h"
#include "capture/store/repair.h"
#include "capture/upload/path_record.h"
#include "config/pattern.h"

/* Enough of the settings from that time to list its files. It borrows its texts. */
static struct capture_settings earlier_capture(const struct path_record *record, uint64_t origin,
                                               bool has_command_now)
{
    static char *some_command[] = {"command", NULL};
    return (struct capture_settings){
        .name = record->capture_name,
        .path = record->pattern,
        .post_rotate = {some_command, record->has_command || has_command_now},
        .origin = origin,
        .preserving = true,
    };
}

/* A command's repacked file is born late, but usually has the original's time. */
static uint64_t begun_ns(const struct listed *file)
{
    struct statx status;
    if (statx(AT_FDCWD, file->path, 0, STATX_BTIME, &status) || !(status.stx_mask & STATX_BTIME))
        return listing_changed_ns(file);
    return MIN(listing_changed_ns(file),
               (uint64_t)status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec);
}

/* A capture uploads the files that it finds, but not those that another writes there after it. */
static bool is_left(const struct listed *file, uint32_t flags,
                    const struct capture_settings *earlier, const struct path_record *record)
{
    uint32_t writer = flags & INDEX_WRITER;
    return file->is_certain && !file->is_copy && !(flags & INDEX_UPLOADED) &&
           (!writer || writer == index_writer(earlier->origin, earlier->name) ||
            begun_ns(file) < record->since_ns);
}

static void add(struct listing *listing, const struct listed *file)
{
    listing->files = must(reallocarray(listing->files, listing->count + 1, sizeof *file));
    struct listed *copy = &listing->files[listing->count++];
    *copy = *file;
    copy->path = text_copy(file->path);
    copy->sequence = 0; /* it is of another series */
}

static int compare_inodes(const void *one, const void *other)
{
    ino_t inodes[] = {((const struct listed *)one)->inode, ((const struct listed *)other)->inode};
    return (inodes[0] > inodes[1]) - (inodes[0] < inodes[1]);
}

static void sort_by_inode(struct listing *listing)
{
    if (listing->count)
        qsort(listing->files, listing->count, sizeof *listing->files, compare_inodes);
}

static struct listed *find_inode(const struct listing *sorted, const struct listed *file)
{
    return sorted->count ? bsearch(file, sorted->files, sorted->count, sizeof *file, compare_inodes)
                         : NULL;
}

/* What one pass over the earlier paths has found. */
struct pass {
    struct listing *listing;
    struct listing accounted; /* they wait, or have been uploaded */
    struct listing waiting;
    bool is_partial;
};

/* Returns how many wait there. */
static size_t list_path(struct leftovers *leftovers, const struct capture_settings *earlier,
                        const struct path_record *record, struct pass *pass, bool is_new)
{
    const struct capture_settings *capture = leftovers->store->capture;
    struct listing found;
    size_t count = 0;
    bool is_partial = listing_make(&found, earlier, &(struct error){0});
    for (const struct listed *file = found.files; file < found.files + found.count; file++) {
        uint32_t flags = index_flags(file->path);
        bool waits = is_left(file, flags, earlier, record);
        if (waits || flags & INDEX_UPLOADED)
            add(&pass->accounted, file);
        if (!waits || !file->size_bytes || pattern_claims(capture, file->path))
            continue;
        if (is_new && !count)
            log_info("capture \"%s\" goes on uploading the files of an earlier path, such as %s",
                     capture->name, file->path);
        if (is_new && flags & INDEX_QUEUED)
            housekeeping_queue(leftovers->store, file->path);
        /* A command may replace it. */
        if (!(flags & INDEX_QUEUED))
            add(&pass->waiting, file);
        add(pass->listing, file);
        count++;
    }
    listing_clear(&found);
    pass->is_partial |= is_partial;
    return count + is_partial;
}

static void list_record(struct leftovers *leftovers, const struct path_record *record,
                        struct pass *pass)
{
    const struct capture_settings *capture = leftovers->store->capture;
    struct capture_settings earlier =
        earlier_capture(record, capture->origin, capture->post_rotate.count);
    bool is_new = paths_add(&leftovers->adopted, record->file);
    struct paths queued = {0}; /* which may include another capture's */
    if (is_new)
        repair_capture(&earlier, leftovers->store->spared, &queued);
    paths_clear(&queued);
    size_t count = list_path(leftovers, &earlier, record, pass, is_new);
    char *example = pattern_example(record->pattern, true);
    bool is_present = pattern_claims(capture, example);
    free(example);
    /* With no record of losses there, its disk may not be mounted. */
    leftovers->losses.since_ns = 0;
    if (!is_present)
        losses_load(&leftovers->losses, &earlier, &(struct error){0});
    if (!count && (is_present || leftovers->losses.since_ns))
        paths_append(&leftovers->drained, record->file);
}

static void warn_of_removed(struct leftovers *leftovers, struct pass *pass)
{
    const struct listing *before = &leftovers->waiting;
    sort_by_inode(&pass->accounted);
    for (size_t i = 0; i < before->count && !pass->is_partial; i++)
        if (!find_inode(&pass->accounted, &before->files[i]))
            log_warning("%s was waiting for upload, and has been removed", before->files[i].path);
    listing_clear(&leftovers->waiting);
    listing_clear(&pass->accounted);
    leftovers->waiting = pass->waiting;
}

void leftovers_list(struct leftovers *leftovers, struct listing *listing)
{
    const struct capture_settings *capture = leftovers->store->capture;
    struct paths files = path_records_find(capture->origin);
    struct pass pass = {.listing = listing};
    paths_clear(&leftovers->drained);
    leftovers->losses = (struct losses){0};
    for (size_t i = 0; i < files.count; i++) {
        struct path_record record;
        if (!path_record_read(&record, files.items[i]))
            continue;
        if (strcmp(record.capture_name, capture->name) == 0)
            list_record(leftovers, &record, &pass);
        path_record_clear(&record);
    }
    /* A reload may have given one of those paths back to the capture. */
    for (size_t i = 0; i < leftovers->adopted.count; i++)
        pass.is_partial |= paths_add(&files, leftovers->adopted.items[i]) &&
                           !access(leftovers->adopted.items[i], F_OK);
    paths_clear(&files);
    warn_of_removed(leftovers, &pass);
}

void leftovers_forget_drained(struct leftovers *leftovers)
{
    for (size_t i = 0; i < leftovers->drained.count; i++)
        path_record_remove(leftovers->drained.items[i]);
}

void leftovers_clear(struct leftovers *leftovers)
{
    paths_clear(&leftovers->adopted);
    paths_clear(&leftovers->drained);
    listing_clear(&leftovers->waiting);
}

void leftovers_warn(const char *capture_name, size_t count, const char *example)
{
    log_warning("%zu files of capture \"%s\" have not been uploaded, such as %s; they will be only "
                "once a capture of that name has upload again",
                count, capture_name, example);
}

static bool has_heir(const struct settings *settings, const struct path_record *record)
{
    bool has = false;
    for (unsigned i = 0; i < settings->capture_count; i++)
        has |= settings->captures[i].upload &&
               strcmp(settings->captures[i].name, record->capture_name) == 0;
    return has;
}

/* Whether a capture will upload it, or its own has been told not to. */
static bool is_in_care(const struct settings *settings, const struct path_record *record,
                       const char *path)
{
    bool is = false;
    for (unsigned i = 0; i < settings->capture_count && !is; i++) {
        const struct capture_settings *capture = &settings->captures[i];
        is = (capture->upload || strcmp(capture->name, record->capture_name) == 0) &&
             pattern_claims(capture, path);
    }
    return is;
}

static void warn_of_record(const struct settings *settings, const struct path_record *record)
{
    struct capture_settings earlier = earlier_capture(record, settings->origin, false);
    struct listing found;
    size_t count = 0;
    const char *example = NULL;
    /* With no files at all, its disk may not be mounted. */
    bool is_needed = listing_make(&found, &earlier, &(struct error){0}) || !found.count;
    for (const struct listed *file = found.files; file < found.files + found.count; file++) {
        if (!file->size_bytes || !is_left(file, index_flags(file->path), &earlier, record))
            continue;
        is_needed = true;
        if (!is_in_care(settings, record, file->path)) {
            example = file->path;
            count++;
        }
    }
    if (count)
        leftovers_warn(record->capture_name, count, example);
    if (!is_needed)
        path_record_remove(record->file);
    listing_clear(&found);
}

void leftovers_warn_of_abandoned(const struct settings *settings)
{
    struct paths files = path_records_find(settings->origin);
    for (size_t i = 0; i < files.count; i++) {
        struct path_record record;
        if (!path_record_read(&record, files.items[i]))
            continue;
        if (!has_heir(settings, &record))
            warn_of_record(settings, &record);
        path_record_clear(&record);
    }
    paths_clear(&files);
}
