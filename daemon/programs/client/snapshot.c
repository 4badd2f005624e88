#include "programs/client/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/signals.h"
#include "capture/index/index.h"

/* The open file is among so many of the newest. */
#define GROWING_MOST 8

/* Returns as plan_file does. A file that is gone has been deleted by retention, or taken away. */
static int plan(struct snapshot *snapshot, const struct capture_settings *capture,
                const struct wish *wish, size_t number, bool needs_header, struct error *error)
{
    struct listed *file = &snapshot->listing.files[number];
    struct input_file *input_file = &snapshot->input_files[number];
    uint64_t first_ns;
    uint64_t last_ns;
    if (!needs_header &&
        index_read_times(file->path, file->size_bytes, file->touched, &first_ns, &last_ns) &&
        !wish_overlaps(wish, first_ns, last_ns)) {
        snapshot->latest_ns = MAX(snapshot->latest_ns, last_ns == UINT64_MAX ? 0 : last_ns);
        return 0;
    }
    do {
        input_file->path = file->path;
        int result = plan_file(wish, needs_header, input_file, &snapshot->latest_ns, error);
        if (result >= 0 || errno != ENOENT)
            return result;
    } while (listing_locate(capture, file));
    return 0;
}

/* The newest come first, while there are descriptors: a command may yet repack those. */
static int plan_all(struct snapshot *snapshot, const struct capture_settings *capture,
                    const struct wish *wish, struct error *error)
{
    if (listing_make_for_reading(&snapshot->listing, capture, error))
        snapshot->unreadable += error_report(error) != STATUS_OK;
    snapshot->input_files =
        must(calloc(snapshot->listing.count + 1, sizeof *snapshot->input_files));
    for (size_t i = snapshot->listing.count, left = GROWING_MOST; i-- && left--;)
        snapshot->is_growing |= file_is_locked(snapshot->listing.files[i].path);
    bool has_any = false;
    for (size_t i = snapshot->listing.count; i--;) {
        int result = plan(snapshot, capture, wish, i, false, error);
        if (result < 0)
            snapshot->unreadable += error_report(error) != STATUS_OK;
        has_any |= result != 0;
        if (signals_stop_requested())
            return fail(error, "interrupted");
    }
    /* Even an empty result has a link type. */
    for (size_t i = snapshot->listing.count; !has_any && i--;)
        has_any = plan(snapshot, capture, wish, i, true, error) != 0;
    return 0;
}

static int compare_texts(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Without rotation, the open file's name passes to a new file as the old one is moved aside. */
static bool is_outdated(const struct snapshot *snapshot, const struct capture_settings *capture)
{
    if (capture_rotates(capture))
        return false;
    size_t count = snapshot->listing.count;
    char **known = allocate((count + 1) * sizeof *known);
    for (size_t i = 0; i < count; i++)
        known[i] = listing_original(&snapshot->listing.files[i]);
    qsort(known, count, sizeof *known, compare_texts);
    struct listing now;
    struct error ignored;
    bool is = false;
    listing_make_for_reading(&now, capture, &ignored);
    for (size_t i = 0; i < now.count && !is; i++) {
        char *original = listing_original(&now.files[i]);
        is = now.files[i].is_aside &&
             !bsearch(&original, known, count, sizeof *known, compare_texts);
        free(original);
    }
    while (count)
        free(known[--count]);
    free(known);
    listing_clear(&now);
    return is;
}

int snapshot_take(struct snapshot *snapshot, const struct capture_settings *capture,
                  const struct wish *wish, struct error *error)
{
    int result;
    *snapshot = (struct snapshot){0};
    while ((result = plan_all(snapshot, capture, wish, error)) == 0 &&
           is_outdated(snapshot, capture))
        snapshot_clear(snapshot);
    return result;
}

void snapshot_clear(struct snapshot *snapshot)
{
    for (size_t i = 0; snapshot->input_files && i < snapshot->listing.count; i++) {
        if (snapshot->input_files[i].fd > 0 && !snapshot->is_handed_over)
            close(snapshot->input_files[i].fd);
        free((void *)snapshot->input_files[i].ranges);
    }
    free(snapshot->input_files);
    listing_clear(&snapshot->listing);
    *snapshot = (struct snapshot){0};
}
