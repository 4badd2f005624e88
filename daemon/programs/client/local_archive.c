#include "programs/client/local_archive.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/pattern.h"
#include "programs/client/snapshot.h"

/* By which one stripe may be behind another. */
#define STRIPE_LAG_NS SECOND

struct local_archive {
    struct archive archive;
    const struct capture_settings *capture;
    const char *output;
    uint64_t to_ns;
    struct snapshot snapshot;
    enum awaited awaited;
    struct error await_failure;
};

static struct local_archive *local_of(struct archive *archive)
{
    return CONTAINER_OF(archive, struct local_archive, archive);
}

static int check_output(const struct capture_settings *capture, const struct listing *listing,
                        const char *output, struct error *error)
{
    bool clashes = pattern_claims(capture, output);
    const char *path = strcmp(output, "-") ? output : "/dev/stdout";
    struct stat status;
    bool exists = stat(path, &status) == 0;
    for (size_t i = 0; exists && i < listing->count; i++)
        clashes |=
            listing->files[i].inode == status.st_ino && file_is_same(path, listing->files[i].path);
    if (clashes)
        return fail_usage(error, "will not write %s: that name belongs to capture \"%s\"", output,
                          capture->name);
    return listing->count ? 0
                          : fail(error, "capture \"%s\" has no files: there is none like %s",
                                 capture->name, capture->path);
}

static int plan(struct archive *archive, const struct wish *wish, struct error *error)
{
    struct local_archive *local = local_of(archive);
    struct snapshot *snapshot = &local->snapshot;
    snapshot_clear(snapshot);
    if (snapshot_take(snapshot, local->capture, wish, error))
        return -1;
    *archive =
        (struct archive){archive->ops, snapshot->input_files, snapshot->listing.count,
                         .unreadable = snapshot->unreadable, .latest_ns = snapshot->latest_ns};
    for (size_t i = 0; i < snapshot->listing.count; i++)
        archive->total_bytes += snapshot->listing.files[i].size_bytes;
    return check_output(local->capture, &snapshot->listing, local->output, error);
}

static void tell_losses(struct archive *archive, loss_listener *listener, void *context)
{
    struct error error;
    struct losses losses = {0};
    if (losses_load(&losses, local_of(archive)->capture, &error))
        archive->unreadable += error_report(&error) != STATUS_OK;
    listener(context, NULL, &losses);
}

/* With no word from the daemon, only a later packet shows that the time range has been written. */
static bool may_be_queued(const struct local_archive *local)
{
    uint64_t latest_ns = local->archive.latest_ns;
    uint64_t lag_ns = MIN(local->capture->stripes > 1 ? STRIPE_LAG_NS : 0, latest_ns);
    return local->awaited == AWAITED_IN_VAIN ||
           (local->awaited == AWAITED_NOBODY && local->snapshot.is_growing &&
            latest_ns - lag_ns < local->to_ns);
}

static int conclude(struct archive *archive, uint64_t bytes_read, uint64_t written,
                    struct error *error)
{
    log_info("%" PRIu64 " packets written; read %" PRIu64 " of %" PRIu64 " bytes in %zu files",
             written, bytes_read, archive->total_bytes, archive->file_count);
    return may_be_queued(local_of(archive))
               ? fail(error, "could not wait for the latest packets, which the output may lack: %s",
                      local_of(archive)->await_failure.text)
               : 0;
}

static void free_archive(struct archive *archive)
{
    struct local_archive *local = local_of(archive);
    local->snapshot.is_handed_over = archive->is_handed_over;
    snapshot_clear(&local->snapshot);
    free(local);
}

struct archive *local_archive_open(const struct capture_settings *capture,
                                   const struct awaiting *awaiting, uint64_t to_ns,
                                   const char *output)
{
    static const struct archive_ops ops = {plan, tell_losses, NULL, conclude, free_archive};
    struct local_archive *local = allocate(sizeof *local);
    *local = (struct local_archive){{.ops = &ops}, capture, output, .to_ns = to_ns};
    local->awaited = await_backlog(awaiting, capture, to_ns, &local->await_failure);
    return &local->archive;
}
