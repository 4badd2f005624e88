#include "capture/upload/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "capture/index/index.h"
#include "capture/store/housekeeping.h"
#include "capture/store/ownership.h"
#include "capture/store/place.h"
#include "capture/store/repair.h"
#include "capture/upload/path_record.h"
#include "config/pattern.h"

#define SWEEP_PATIENCE_NS (2 * SECOND)

/* An earlier path, and the files there. */
struct earlier {
    struct path_record record;
    struct capture_settings capture; /* enough to list and mend them; it borrows its texts */
    struct listing found;
    bool is_partial;
};

static bool earlier_open(struct earlier *earlier, const char *record_file)
{
    static char *some_command[] = {"command", NULL};
    *earlier = (struct earlier){0};
    if (!path_record_read(&earlier->record, record_file))
        return false;
    earlier->capture = (struct capture_settings){
        .name = earlier->record.capture_name,
        .path = earlier->record.pattern,
        .post_rotate = {some_command, earlier->record.has_command},
        .upload = earlier->record.upload,
        .settings_path = earlier->record.settings_path,
        .preserving = true,
    };
    return true;
}

static bool is_of_settings(const struct earlier *earlier, const char *settings_path)
{
    return strcmp(settings_path, earlier->record.settings_path) == 0 ||
           file_is_same(settings_path, earlier->record.settings_path);
}

static bool has_lost_settings(const struct earlier *earlier)
{
    return access(earlier->record.settings_path, F_OK) && errno == ENOENT;
}

/* Services may share the state folder, so another's files go only where they would have gone, and
 * only once that service cannot come back for them. */
static bool is_heir(const struct capture_settings *capture, const struct earlier *earlier)
{
    const struct path_record *record = &earlier->record;
    return capture->upload && strcmp(capture->name, record->capture_name) == 0 &&
           (is_of_settings(earlier, capture->settings_path) ||
            (strcmp(capture->upload, record->upload) == 0 &&
             strcmp(capture->sensor, record->sensor) == 0 && has_lost_settings(earlier)));
}

static void earlier_list(struct earlier *earlier)
{
    earlier->is_partial = listing_make(&earlier->found, &earlier->capture, &(struct error){0});
}

static void earlier_close(struct earlier *earlier)
{
    listing_clear(&earlier->found);
    path_record_clear(&earlier->record);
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
static bool is_left(const struct earlier *earlier, const struct listed *file, uint32_t flags)
{
    uint32_t owner = flags & INDEX_OWNER;
    if (!file->is_certain || file->is_copy || !file->size_bytes ||
        !ownership_awaits_upload(&earlier->capture, flags))
        return false;
    return owner == ownership_mark(&earlier->capture) ||
           begun_ns(file) <= (owner ? earlier->record.since_ns : earlier->record.until_ns);
}

/* What one pass over the earlier paths has found. */
struct pass {
    struct listing waiting;
    struct paths loss_files;
    struct loss_period crash;
    bool had_stripes;
};

static void add(struct listing *listing, const struct listed *file)
{
    listing->files = must(reallocarray(listing->files, listing->count + 1, sizeof *file));
    struct listed *copy = &listing->files[listing->count++];
    *copy = *file;
    copy->path = text_copy(file->path);
    copy->sequence = 0; /* it is of another series */
}

/* Returns how many wait there. */
static size_t take_files(struct leftovers *leftovers, const struct earlier *earlier,
                         struct pass *pass)
{
    const struct capture_settings *capture = leftovers->store->capture;
    struct claims claims;
    claims_init(&claims, capture);
    size_t count = 0;
    for (size_t i = 0; i < earlier->found.count; i++) {
        struct listed *file = &earlier->found.files[i];
        uint32_t flags = ownership_read(file);
        if (!is_left(earlier, file, flags) || claims_have(&claims, file->path) ||
            paths_have_file(leftovers->store->spared, file->path))
            continue;
        if (flags & INDEX_OPEN) {
            repair_file(&earlier->capture, file, &pass->crash);
            pass->had_stripes |= earlier->record.has_stripes;
            if (!listing_locate(&earlier->capture, file))
                continue;
            flags = index_flags(file->path);
        }
        if ((flags & (INDEX_QUEUED | INDEX_OPEN)) == INDEX_QUEUED && capture->post_rotate.count &&
            paths_add(&leftovers->queued, file->path))
            housekeeping_queue(leftovers->store, file->path);
        if (!count++ && paths_add(&leftovers->announced, earlier->record.pattern))
            log_info("capture \"%s\" goes on uploading the files of an earlier path, such as %s",
                     capture->name, file->path);
        add(&pass->waiting, file);
    }
    claims_clear(&claims);
    return count;
}

/* Returns whether the path has a record of losses. Several records of paths may lead to one. */
static bool take_losses(struct leftovers *leftovers, const struct earlier *earlier,
                        struct pass *pass)
{
    char *path = place_hidden(earlier->record.pattern, LOSSES_ENDING);
    if (!paths_have_file(&pass->loss_files, path))
        losses_load(&leftovers->losses, &earlier->capture, &(struct error){0});
    paths_append(&pass->loss_files, path);
    bool has = access(path, F_OK) == 0;
    free(path);
    return has;
}

static void take_path(struct leftovers *leftovers, struct earlier *earlier, struct pass *pass)
{
    earlier_list(earlier);
    size_t count = take_files(leftovers, earlier, pass);
    char *example = pattern_example(earlier->record.pattern, true);
    bool is_present = pattern_claims(leftovers->store->capture, example);
    free(example);
    /* With no trace of the capture there, its disk may not be mounted. */
    bool has_trace = is_present || take_losses(leftovers, earlier, pass) || earlier->found.count;
    if (!count && has_trace && !earlier->is_partial)
        paths_append(&leftovers->drained, earlier->record.file);
}

static int compare_ages(const void *first, const void *second)
{
    const struct listed *one = first;
    const struct listed *other = second;
    uint64_t times_ns[] = {listing_changed_ns(one), listing_changed_ns(other)};
    if (times_ns[0] != times_ns[1])
        return times_ns[0] < times_ns[1] ? -1 : 1;
    return (one->inode > other->inode) - (one->inode < other->inode);
}

/* It takes them over, and leaves out any that a second record has led to as well. */
static void put_first(struct listing *listing, struct listing waiting)
{
    qsort(waiting.files, waiting.count, sizeof *waiting.files, compare_ages);
    struct listed *files = allocate((waiting.count + listing->count) * sizeof *files);
    size_t count = 0;
    for (struct listed *file = waiting.files; file < waiting.files + waiting.count; file++) {
        if (count && !compare_ages(&files[count - 1], file) &&
            file_is_same(files[count - 1].path, file->path))
            free(file->path);
        else
            files[count++] = *file;
    }
    for (size_t i = 0; i < listing->count; i++)
        files[count++] = listing->files[i];
    free(waiting.files);
    free(listing->files);
    *listing = (struct listing){count, files};
}

void leftovers_list(struct leftovers *leftovers, struct listing *listing)
{
    const struct capture_settings *capture = leftovers->store->capture;
    struct paths files = path_records_find();
    struct pass pass = {.crash = repair_no_crash};
    paths_clear(&leftovers->drained);
    leftovers->losses = (struct losses){0};
    for (size_t i = 0; i < files.count; i++) {
        struct earlier earlier;
        if (!earlier_open(&earlier, files.items[i]))
            continue;
        if (is_heir(capture, &earlier))
            take_path(leftovers, &earlier, &pass);
        earlier_close(&earlier);
    }
    if (pass.had_stripes && pass.crash.count)
        repair_record_crash(capture, pass.crash);
    if (pass.waiting.count)
        put_first(listing, pass.waiting);
    paths_clear(&pass.loss_files);
    paths_clear(&files);
}

void leftovers_forget_drained(struct leftovers *leftovers)
{
    for (size_t i = 0; i < leftovers->drained.count; i++)
        path_record_remove(leftovers->drained.items[i]);
}

void leftovers_clear(struct leftovers *leftovers)
{
    paths_clear(&leftovers->announced);
    paths_clear(&leftovers->queued);
    paths_clear(&leftovers->drained);
}

void leftovers_warn(const char *capture_name, size_t count, const char *example)
{
    log_warning("%zu files of capture \"%s\" have not been uploaded, such as %s; they will be only "
                "by a capture with upload that has that name, or their path",
                count, capture_name, example);
}

/* A copy of what the look for abandoned files needs, since a dead disk may keep it for ever. */
struct sweep {
    char *settings_path;
    unsigned capture_count;
    struct capture_settings captures[];
};

static atomic_bool is_sweeping;

static bool has_heir(const struct sweep *sweep, const struct earlier *earlier)
{
    bool has = false;
    for (unsigned i = 0; i < sweep->capture_count; i++)
        has |= is_heir(&sweep->captures[i], earlier);
    return has;
}

/* Whether a capture will upload it, or its own has been told not to. */
static bool is_in_care(const struct sweep *sweep, const char *capture_name, const char *path)
{
    bool is = false;
    for (unsigned i = 0; i < sweep->capture_count && !is; i++) {
        const struct capture_settings *capture = &sweep->captures[i];
        is = (capture->upload || strcmp(capture->name, capture_name) == 0) &&
             pattern_claims(capture, path);
    }
    return is;
}

static void warn_of_path(const struct sweep *sweep, struct earlier *earlier)
{
    size_t count = 0;
    const char *example = NULL;
    earlier_list(earlier);
    bool is_needed = earlier->is_partial || !earlier->found.count;
    for (size_t i = 0; i < earlier->found.count; i++) {
        const struct listed *file = &earlier->found.files[i];
        if (!is_left(earlier, file, ownership_read(file)))
            continue;
        is_needed = true;
        if (!is_in_care(sweep, earlier->capture.name, file->path)) {
            example = file->path;
            count++;
        }
    }
    const struct path_record *record = &earlier->record;
    bool is_own = is_of_settings(earlier, sweep->settings_path);
    if (count && is_own)
        leftovers_warn(record->capture_name, count, example);
    else if (count)
        log_warning("%zu files of capture \"%s\" of %s have not been uploaded, such as %s; start "
                    "gpucapd with that file, or, once the file is gone, with a capture of that "
                    "name that uploads to %s as sensor %s",
                    count, record->capture_name, record->settings_path, example, record->upload,
                    record->sensor);
    if (!is_needed && (is_own || has_lost_settings(earlier)))
        path_record_remove(earlier->record.file);
}

static void *run_sweep(void *argument)
{
    struct sweep *sweep = argument;
    struct paths files = path_records_find();
    for (size_t i = 0; i < files.count; i++) {
        struct earlier earlier;
        if (!earlier_open(&earlier, files.items[i]))
            continue;
        if (!has_heir(sweep, &earlier))
            warn_of_path(sweep, &earlier);
        earlier_close(&earlier);
    }
    paths_clear(&files);
    while (sweep->capture_count)
        capture_clear(&sweep->captures[--sweep->capture_count]);
    free(sweep->settings_path);
    free(sweep);
    is_sweeping = false;
    return NULL;
}

void leftovers_warn_of_abandoned(const struct settings *settings)
{
    if (!atomic_exchange(&is_sweeping, true)) {
        struct sweep *sweep =
            allocate(sizeof *sweep + settings->capture_count * sizeof *sweep->captures);
        sweep->settings_path = text_copy(settings->path);
        for (; sweep->capture_count < settings->capture_count; sweep->capture_count++)
            sweep->captures[sweep->capture_count] =
                capture_copy(&settings->captures[sweep->capture_count]);
        struct thread thread = {0};
        if (thread_start(&thread, "leftovers", run_sweep, sweep, &(struct error){0}))
            run_sweep(sweep);
        if (thread_join_within(&thread, SWEEP_PATIENCE_NS))
            return;
    }
    log_warning("the look for files that wait for upload under earlier paths has not ended; one of "
                "those folders may not answer");
}
