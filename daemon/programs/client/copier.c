#include "programs/client/copier.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"
#include "capture/index/index.h"
#include "rules/expression.h"
#include "rules/live_expression.h"

/* After a signal, how long an output has to take the rest. */
#define FAREWELL_NS (2 * SECOND)

/* Among the link types, the expression need make sense for only one. */
static int compile_for_new_kinds(struct copier *copier, struct error *error)
{
    const struct catalog *catalog = copier->catalog;
    const char *text = copier->selection->expression;
    char *complaints[MAX_LINK_KINDS] = {0};
    unsigned refused = 0;
    int result = 0;
    for (; text && copier->compiled < catalog->kind_count && result == 0; copier->compiled++) {
        const struct link_kind *kind = &catalog->kinds[copier->compiled];
        struct bpf_program *program = &copier->programs[copier->compiled];
        if ((copier->selection->is_live
                 ? live_expression_compile(text, kind->link.dlt, false, program, error)
                 : expression_compile_for_file(text, kind->handle, program, error)) == 0) {
            expression_bound_loops(program);
            continue;
        }
        complaints[copier->compiled] = text_copy(error->text);
        result = error->status != STATUS_USAGE || ++refused == catalog->kind_count ? -1 : 0;
    }
    for (unsigned i = 0; i < catalog->kind_count; i++) {
        if (complaints[i] && result == 0)
            expression_warn_of_link(&catalog->kinds[i].link, complaints[i]);
        free(complaints[i]);
    }
    return result;
}

static int check_link(const struct copier *copier, unsigned interface, struct error *error)
{
    const struct link *link = &copier->supply.interfaces->items[interface].link;
    return copier->capture.format == FORMAT_PCAP
               ? link_check_same(&copier->supply.link, link, "the output", error)
               : 0;
}

static int open_writer(struct copier *copier, unsigned interface, struct error *error)
{
    copier->supply.link = copier->supply.interfaces->items[interface].link;
    copier->writer = writer_open(&copier->capture, &copier->supply, NULL, error);
    copier->is_open = copier->writer != NULL;
    return copier->writer ? 0 : -1;
}

int copier_open(struct copier *copier, const struct selection *selection,
                const struct catalog *catalog, struct error *error)
{
    const struct interfaces *interfaces = catalog->interfaces;
    struct capture_settings *capture = &copier->capture;
    *copier = (struct copier){
        selection, catalog,
        .supply = {interfaces, interfaces->items[0].link, 0, selection->is_live},
        .capture = {.name = text_copy("output"), .nanoseconds = selection->nanoseconds}};
    capture_set_path(capture, selection->output);
    capture->format = selection->pcapng ? FORMAT_PCAPNG : capture->format;
    capture->comments = capture->format == FORMAT_PCAPNG;
    struct index *index = access(capture->path, F_OK) ? NULL : index_open(capture->path, false);
    bool is_recorded = index != NULL;
    index_free(index);
    if (is_recorded)
        return fail_usage(error, "will not overwrite %s: it is one of gpucapd's captures",
                          capture->path);
    if (compile_for_new_kinds(copier, error))
        return -1;
    copier->is_open = true;
    for (unsigned i = 0; i < interfaces_count(interfaces); i++)
        if (check_link(copier, i, error))
            return 0;
    return open_writer(copier, 0, error);
}

int copier_accepts(struct copier *copier, const struct reading *reading, struct error *error)
{
    unsigned kind = copier->supply.interfaces->items[reading->interface].link_number;
    if (!copier->selection->expression)
        return 1;
    if (kind >= copier->compiled && compile_for_new_kinds(copier, error))
        return -1;
    struct pcap_pkthdr header = {.caplen = reading->packet.size,
                                 .len = reading->packet.wire_length};
    return pcap_offline_filter(&copier->programs[kind], &header, reading->packet.data) != 0;
}

static bool wants_more(const struct copier *copier)
{
    uint64_t limit = copier->selection->limit;
    return !writer_sink(copier->writer)->failed && !signals_stop_requested() &&
           (!limit || copier->written < limit);
}

int copier_write(struct copier *copier, const struct reading *reading, struct error *error)
{
    if (!copier->writer && open_writer(copier, reading->interface, error))
        return -1;
    struct sink *sink = writer_sink(copier->writer);
    struct packet_metadata metadata = {.rules = 1, .interface = reading->interface};
    struct sink_packets one = {&reading->packet, &metadata,
                               .count = 1,       .names = &reading->comment,
                               .named = 1,       .lost_before = reading->lost_before};
    if (check_link(copier, reading->interface, error))
        return -1;
    if (reading->packet.size > MAX_PACKET_BYTES)
        return fail(error, "a packet is over the limit of %d bytes", MAX_PACKET_BYTES);
    counter_add(&sink->addressed, 1);
    for (uint64_t start_ns = 0; !sink_offer(sink, &one);) {
        if (!wants_more(copier)) {
            sink_lose(sink, LOSS_SHUTDOWN, 1);
            return 0;
        }
        start_ns = start_ns ? start_ns : clock_now();
        clock_sleep(20 * US + clock_backoff(clock_now() - start_ns, 5 * MS));
    }
    copier->written++;
    return wants_more(copier);
}

bool copier_push(struct copier *copier)
{
    if (!copier->writer)
        return !signals_stop_requested();
    struct sink *sink = writer_sink(copier->writer);
    sink->ops->push(sink, true);
    return wants_more(copier);
}

int copier_close(struct copier *copier, struct error *error)
{
    for (unsigned i = 0; i < copier->compiled; i++)
        pcap_freecode(&copier->programs[i]);
    int opening = copier->is_open && !copier->writer ? open_writer(copier, 0, error) : 0;
    capture_clear(&copier->capture);
    if (!copier->writer)
        return opening;
    uint64_t start_ns = clock_now();
    for (uint64_t patient_ns = start_ns;
         !writer_wind_down(copier->writer) && clock_now() - patient_ns < FAREWELL_NS;) {
        clock_sleep(100 * US + clock_backoff(clock_now() - start_ns, 20 * MS));
        patient_ns = signals_stop_requested() ? patient_ns : clock_now();
    }
    struct sink *sink = writer_sink(copier->writer);
    sink->ops->finish(sink);
    int result = 0;
    if (sink->failed) {
        *error = sink_error(sink);
        result = -1;
    } else if (counter_get(&sink->sent) < counter_get(&sink->addressed)) {
        result = fail(error, "%s: gave up waiting for it to take the last packets", sink->place);
    }
    copier->written = counter_get(&sink->sent);
    writer_free(copier->writer);
    return result;
}
