#include "programs/client/extract.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/signals.h"
#include "capture/input/merger.h"
#include "programs/client/loss_report.h"
#include "programs/client/reorder.h"
#include "rules/expression.h"

struct extraction {
    struct archive *archive;
    const struct selection *selection;
    struct search *search;
    struct time_span times;
    struct wish wish;
    struct catalog *catalog;
    struct vigil vigil;
    struct merger *merger;
    const struct remote *parsed; /* whose tunnel ports are in force */
    struct copier copier;
    struct reorder reorder;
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
            expression_compile_for_file(extraction->selection->expression, kind->handle, &program,
                                        &ignored) == 0) {
            *query = query_of(&program, family);
            pcap_freecode(&program);
        }
        catalog_free(catalog);
    }
    return query->clauses ? query : NULL;
}

static void note_unreadable(struct extraction *extraction, const struct error *error)
{
    if (!signals_stop_requested())
        error_report(error);
    extraction->archive->unreadable++;
}

/* Straight after the merger has given the packet. */
static bool is_sought(struct extraction *extraction, const struct merger *merger,
                      const struct catalog *catalog, const struct reading *reading)
{
    if (search_is_empty(extraction->search))
        return true;
    const struct remote *remote = merger_source(merger)->remote;
    if (remote && remote != extraction->parsed)
        tunnel_ports_use(&(extraction->parsed = remote)->tunnel_ports);
    return search_accepts(extraction->search, &reading->packet,
                          catalog->interfaces->items[reading->interface].link.type);
}

static void begin(struct extraction *extraction, bool only_firsts)
{
    extraction->parsed = NULL;
    if (extraction->archive->ops->begin)
        extraction->archive->ops->begin(extraction->archive, only_firsts);
}

/* Any damage is met again, and told, when the packets are copied. */
static void seek_first_fragments(struct extraction *extraction)
{
    const struct archive *archive = extraction->archive;
    struct input_file *copies = must(calloc(archive->file_count + 1, sizeof *copies));
    struct catalog *catalog = catalog_new();
    struct merger *merger = merger_new(catalog, &extraction->vigil);
    struct reading reading;
    struct error ignored;
    bool only_firsts = !search_is_placing(extraction->search);
    begin(extraction, only_firsts);
    for (size_t i = 0; i < archive->file_count; i++) {
        if (!archive->files[i].ranges || (only_firsts && !archive->files[i].may_have_firsts))
            continue;
        copies[i] = archive->files[i];
        copies[i].fd = copies[i].fd > 0 ? fcntl(copies[i].fd, F_DUPFD_CLOEXEC, 3) : 0;
        merger_add(merger, &copies[i], &ignored);
    }
    for (int result;
         !signals_stop_requested() && (result = merger_next(merger, &reading, &ignored));)
        if (result > 0)
            is_sought(extraction, merger, catalog, &reading);
    merger_free(merger);
    catalog_free(catalog);
    free(copies);
}

/* A fragment may hold the first fragment of another datagram, which holds those of a third. */
static int plan(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    struct search *search = extraction->search;
    struct wish *wish = &extraction->wish;
    if (search_is_empty(search))
        return archive->ops->plan(archive, wish, error);
    for (size_t i = 0; i < search->fragments.count; i++) {
        wish->from_ns = MIN(wish->from_ns, search->fragments.items[i].stamp.time_ns);
        wish->to_ns = MAX(wish->to_ns, search->fragments.items[i].stamp.time_ns);
    }
    wish->from_ns -= MIN(wish->from_ns, DATAGRAM_NS);
    wish->to_ns += MIN(UINT64_MAX - wish->to_ns, DATAGRAM_BEFORE_NS);
    for (unsigned depth = 0;; depth += !search_is_placing(search)) {
        search_narrow(search, wish);
        if (archive->ops->plan(archive, wish, error))
            return -1;
        if (depth > GPUCAP_MAX_IP_LAYERS)
            return 0;
        seek_first_fragments(extraction);
        if (!search_end_pass(search))
            return 0;
    }
}

static int add_files(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    archive->is_handed_over = true;
    begin(extraction, false);
    for (size_t i = 0; i < archive->file_count; i++) {
        if (archive->files[i].ranges && merger_add(extraction->merger, &archive->files[i], error))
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
    struct archive *archive = extraction->archive;
    struct reading reading;
    for (int result; !signals_stop_requested() &&
                     (result = merger_next(extraction->merger, &reading, error));) {
        if (result < 0) {
            note_unreadable(extraction, error);
            continue;
        }
        uint64_t time_ns = reading.packet.time_ns;
        archive->latest_ns = MAX(archive->latest_ns, time_ns);
        bool is_wanted = is_sought(extraction, extraction->merger, extraction->catalog, &reading);
        if (time_ns < extraction->times.from_ns || time_ns >= extraction->times.to_ns)
            continue;
        if (time_ns < extraction->losses_from_ns)
            extraction->lost += reading.lost_before;
        reading.lost_before = extraction->lost_before += reading.lost_before;
        if ((result = is_wanted ? copier_accepts(&extraction->copier, &reading, error) : 0) < 0)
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

static void take_losses(void *context, const char *sensor, const struct losses *losses)
{
    struct extraction *extraction = context;
    loss_report(losses, sensor, extraction->times.from_ns, extraction->times.to_ns);
    uint64_t *from_ns = &extraction->losses_from_ns;
    *from_ns = losses->since_ns ? MIN(*from_ns, losses->since_ns) : *from_ns;
    for (size_t i = 0; i < losses->count; i++)
        if (losses->periods[i].count)
            *from_ns = MIN(*from_ns, losses->periods[i].first_ns);
}

static int conclude(struct extraction *extraction, struct error *error)
{
    struct archive *archive = extraction->archive;
    const struct search *search = extraction->search;
    int result = archive->ops->conclude(archive, counter_get(&extraction->vigil.bytes_read),
                                        extraction->copier.written, error);
    if (extraction->lost)
        log_warning("the capture lost %" PRIu64 " packets in that time, which might have matched",
                    extraction->lost);
    if (extraction->reorder.too_late)
        log_warning("%" PRIu64
                    " packets are out of time order: they were stored too far from their place",
                    extraction->reorder.too_late);
    if (signals_stop_requested())
        return fail(error, "interrupted, so the output lacks packets");
    if (!extraction->selection->limit && !extraction->selection->expression && !search->inner)
        search_tell_missing(search);
    if (archive->unreadable)
        return fail(error,
                    "the output may lack packets, since %zu of the files could not be read whole",
                    archive->unreadable);
    if (search->skipped_events)
        return fail(error, "the output may lack packets, since %zu of the events were skipped",
                    search->skipped_events);
    return result;
}

int extract_run(struct archive *archive, const struct selection *selection, struct search *search,
                struct time_span times, struct error *error)
{
    struct extraction *extraction = allocate(sizeof *extraction);
    *extraction =
        (struct extraction){archive, selection, search, times, .losses_from_ns = UINT64_MAX};
    extraction->wish =
        (struct wish){times.from_ns, times.to_ns, selection->expression ? query_for : NULL,
                      .context = extraction};
    extraction->catalog = catalog_new();
    extraction->merger = merger_new(extraction->catalog, &extraction->vigil);
    bool failed = plan(extraction, error);
    archive->ops->tell_losses(archive, take_losses, extraction);
    failed = failed || add_files(extraction, error) ||
             copier_open(&extraction->copier, selection, extraction->catalog, error) ||
             copy(extraction, error);
    failed |= copier_close(&extraction->copier, failed ? &(struct error){0} : error) != 0;
    failed = failed || conclude(extraction, error);

    reorder_clear(&extraction->reorder);
    merger_free(extraction->merger);
    catalog_free(extraction->catalog);
    for (size_t i = 0; i < COUNT_OF(extraction->queries); i++)
        free(extraction->queries[i].clauses);
    free(extraction);
    return failed ? -1 : 0;
}
