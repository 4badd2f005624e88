#include "programs/client/extract.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/signals.h"
#include "capture/input/merger.h"
#include "capture/store/losses.h"
#include "config/moment.h"
#include "config/pattern.h"
#include "programs/client/reorder.h"
#include "programs/client/snapshot.h"
#include "rules/expression.h"

/* By which one stripe may be behind another. */
#define STRIPE_LAG_NS SECOND

struct extraction {
    const struct selection *selection;
    struct wish wish;
    struct snapshot snapshot;
    struct catalog *catalog;
    struct vigil vigil;
    struct merger *merger;
    struct copier copier;
    struct reorder reorder;
    enum awaited awaited;
    struct error await_failure;
    uint64_t losses_from_ns; /* of earlier ones, only the drop counts in pcapng tell */
    uint64_t lost;           /* by those counts, within the time range */
    uint64_t lost_before;    /* the next packet that is accepted */
    unsigned tried_families;
    struct query queries[FAMILY_OTHER]; /* one with no array could not be compiled */
};

static const struct query *query_for(void *context, enum family family)
{
    struct extraction *extraction = context;
    struct query *query = &extraction->queries[family];
    if (!(extraction->tried_families >> family & 1)) {
        extraction->tried_families |= 1u << family;
        /* The copier has the say on whether the expression is valid. */
        struct error ignored;
        struct bpf_program program;
        struct catalog *catalog = catalog_new();
        const struct link_kind *kind = catalog->kinds;
        if (catalog_kind(catalog, family_link_types[family], false, MAX_PACKET_BYTES, &ignored) ==
                0 &&
            expression_compile(extraction->selection->expression, kind->handle, kind->link.dlt,
                               &program, &ignored) == 0) {
            *query = query_of(&program, family);
            pcap_freecode(&program);
        }
        catalog_free(catalog);
    }
    return query->clauses ? query : NULL;
}

static void note_unreadable(struct extraction *extraction, const struct error *error)
{
    error_report(error);
    extraction->snapshot.unreadable++;
}

static int add_files(struct extraction *extraction, struct error *error)
{
    struct snapshot *snapshot = &extraction->snapshot;
    snapshot->is_handed_over = true;
    for (size_t i = 0; i < snapshot->listing.count; i++) {
        if (snapshot->input_files[i].ranges &&
            merger_add(extraction->merger, &snapshot->input_files[i], error))
            note_unreadable(extraction, error);
        if (signals_stop_requested())
            return fail(error, "interrupted");
    }
    merger_ready(extraction->merger);
    return 0;
}

/* Returns as copier_write does. */
static int write_held(struct extraction *extraction, bool all, struct error *error)
{
    int result = 1;
    for (const struct reading *held;
         result > 0 && (held = reorder_take(&extraction->reorder, all));)
        result = copier_write(&extraction->copier, held, error);
    return result;
}

static int copy(struct extraction *extraction, struct error *error)
{
    const struct wish *wish = &extraction->wish;
    struct reading reading;
    for (int result; !signals_stop_requested() &&
                     (result = merger_next(extraction->merger, &reading, error));) {
        if (result < 0)
            note_unreadable(extraction, error);
        else
            extraction->snapshot.latest_ns =
                MAX(extraction->snapshot.latest_ns, reading.packet.time_ns);
        if (result < 0 || reading.packet.time_ns < wish->from_ns ||
            reading.packet.time_ns >= wish->to_ns)
            continue;
        if (reading.packet.time_ns < extraction->losses_from_ns)
            extraction->lost += reading.lost_before;
        reading.lost_before = extraction->lost_before += reading.lost_before;
        if ((result = copier_accepts(&extraction->copier, &reading, error)) < 0)
            return -1;
        if (!result)
            continue;
        extraction->lost_before = 0;
        reorder_add(&extraction->reorder, &reading);
        if ((result = write_held(extraction, false, error)) <= 0)
            return result;
    }
    return write_held(extraction, true, error) < 0 ? -1 : 0;
}

static void warn_of_loss(const struct loss_period *sum)
{
    char *first = moment_text(sum->first_ns);
    char *last = moment_text(sum->last_ns);
    if (strcmp(sum->cause, LOSS_RETENTION) == 0)
        log_warning("retention has deleted some or all of the packets up to %s", last);
    else if (strcmp(sum->cause, LOSS_MOVED) == 0)
        log_warning("until %s the capture had another path or folder, whose files were not read. "
                    "To read those, give the earlier settings with -c",
                    last);
    else if (strcmp(sum->cause, LOSS_CRASH) == 0)
        log_warning("the capture may lack packets between %s and %s, when gpucapd ended without "
                    "closing its stripes",
                    first, last);
    else
        log_warning("the capture lost %" PRIu64
                    " packets (%s) between %s and %s, which might have matched",
                    sum->count, sum->cause, first, last);
    free(first);
    free(last);
}

static void warn_of_losses(const struct losses *losses, const struct wish *wish)
{
    struct losses by_cause = {0};
    for (size_t i = 0; i < losses->count; i++) {
        const struct loss_period *period = &losses->periods[i];
        if (!wish_overlaps(wish, period->first_ns, period->last_ns))
            continue;
        struct loss_period *sum = by_cause.periods;
        while (sum < by_cause.periods + by_cause.count && strcmp(sum->cause, period->cause) != 0)
            sum++;
        if (sum < by_cause.periods + by_cause.count)
            loss_period_join(sum, period);
        else
            by_cause.periods[by_cause.count++] = *period;
    }
    for (size_t i = 0; i < by_cause.count; i++)
        warn_of_loss(&by_cause.periods[i]);
}

static void tell_losses(struct extraction *extraction, const struct capture_settings *capture)
{
    struct error error;
    struct losses losses = {0};
    if (losses_load(&losses, capture, &error))
        note_unreadable(extraction, &error);
    warn_of_losses(&losses, &extraction->wish);
    extraction->losses_from_ns = losses.since_ns ? losses.since_ns : UINT64_MAX;
    for (size_t i = 0; i < losses.count; i++)
        if (losses.periods[i].count)
            extraction->losses_from_ns =
                MIN(extraction->losses_from_ns, losses.periods[i].first_ns);
}

/* With no word from the daemon, only a later packet shows that the time range has been written. */
static bool may_be_queued(const struct extraction *extraction,
                          const struct capture_settings *capture)
{
    const struct snapshot *snapshot = &extraction->snapshot;
    uint64_t lag_ns = MIN(capture->stripes > 1 ? STRIPE_LAG_NS : 0, snapshot->latest_ns);
    return extraction->awaited == AWAITED_IN_VAIN ||
           (extraction->awaited == AWAITED_NOBODY && snapshot->is_growing &&
            snapshot->latest_ns - lag_ns < extraction->wish.to_ns);
}

static int conclude(const struct extraction *extraction, const struct capture_settings *capture,
                    struct error *error)
{
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < extraction->snapshot.listing.count; i++)
        total_bytes += extraction->snapshot.listing.files[i].size_bytes;
    log_info("%" PRIu64 " packets written; read %" PRIu64 " of %" PRIu64 " bytes in %zu files",
             extraction->copier.written, counter_get(&extraction->vigil.bytes_read), total_bytes,
             extraction->snapshot.listing.count);
    if (extraction->lost)
        log_warning("the capture lost %" PRIu64 " packets in that time, which might have matched",
                    extraction->lost);
    if (extraction->reorder.too_late)
        log_warning("%" PRIu64
                    " packets are out of time order: they were stored too far from their place",
                    extraction->reorder.too_late);
    if (signals_stop_requested())
        return fail(error, "interrupted, so the output lacks packets");
    if (extraction->snapshot.unreadable)
        return fail(error,
                    "the output may lack packets, since %zu of the files could not be read whole",
                    extraction->snapshot.unreadable);
    if (may_be_queued(extraction, capture))
        return fail(error, "could not wait for the latest packets, which the output may lack: %s",
                    extraction->await_failure.text);
    return 0;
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

int extract_run(const struct capture_settings *capture, const struct awaiting *awaiting,
                const struct selection *selection, uint64_t from_ns, uint64_t to_ns,
                struct error *error)
{
    struct extraction *extraction = allocate(sizeof *extraction);
    extraction->selection = selection;
    extraction->wish =
        (struct wish){from_ns, to_ns, selection->expression ? query_for : NULL, extraction};
    extraction->catalog = catalog_new();
    extraction->merger = merger_new(extraction->catalog, &extraction->vigil);
    signals_catch();
    extraction->awaited = await_backlog(awaiting, capture, to_ns, &extraction->await_failure);
    bool failed = snapshot_take(&extraction->snapshot, capture, &extraction->wish, error);
    tell_losses(extraction, capture);
    failed = failed ||
             check_output(capture, &extraction->snapshot.listing, selection->output, error) ||
             add_files(extraction, error) ||
             copier_open(&extraction->copier, selection, extraction->catalog, error) ||
             copy(extraction, error);
    failed |= copier_close(&extraction->copier, failed ? &(struct error){0} : error) != 0;
    failed = failed || conclude(extraction, capture, error);

    reorder_clear(&extraction->reorder);
    merger_free(extraction->merger);
    catalog_free(extraction->catalog);
    for (size_t i = 0; i < COUNT_OF(extraction->queries); i++)
        free(extraction->queries[i].clauses);
    snapshot_clear(&extraction->snapshot);
    free(extraction);
    return failed ? -1 : 0;
}
