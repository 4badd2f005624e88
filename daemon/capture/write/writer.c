#include "capture/write/writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "capture/upload/uploader.h"
#include "capture/write/striping.h"
#include "config/pattern.h"

struct writer {
    struct sink sink;
    struct capture_settings capture;
    struct record_layout layout;
    struct stripe_set set;
    unsigned opened; /* stripes that must be closed */
    bool finished;
    bool stuck;
    struct striping striping;
    struct uploader *uploader; /* or NULL */
    uint64_t told_losses;      /* whoever may commit has it */
};

#define FOR_EACH_STRIPE(writer)                                                                    \
    for (struct stripe *stripe = (writer)->striping.stripes;                                       \
         stripe < (writer)->striping.stripes + (writer)->opened; stripe++)

static struct stripe *first_stripe(const struct writer *writer)
{
    return writer->striping.stripes;
}

static void stage(struct sink *sink, struct sink_batch *batch)
{
    chunks_measure(&CONTAINER_OF(sink, struct writer, sink)->layout, batch);
}

static void refuse(struct sink *sink, const struct packet packets[], uint32_t count)
{
    struct time_range refused = {0};
    for (uint32_t i = 0; i < count; i++)
        time_range_add(&refused, time_range_of(packets[i].time_ns));
    loss_log_refuse(&CONTAINER_OF(sink, struct writer, sink)->set.loss_log, refused);
}

static void commit(struct sink *sink, struct sink_batch *batch)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    uint32_t first = batch->committed;
    striping_commit(&writer->striping, batch, counter_get(&sink->taken));
    if (batch->committed > first) {
        uint64_t losses = counter_get(&sink->lost[LOSS_QUEUE_FULL]);
        batch->given.lost_before += losses - writer->told_losses;
        writer->told_losses = losses;
        if (counter_get(&writer->set.untold_losses))
            batch->given.lost_before += atomic_exchange(&writer->set.untold_losses, 0);
    }
    counter_add(&sink->taken, batch->committed - first);
    refuse(sink, batch->given.packets + batch->committed, batch->given.count - batch->committed);
}

static void fill(struct sink *sink, struct sink_batch *batch)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    struct spool *spool = &writer->striping.stripes[batch->stripe].spool;
    spool_publish(spool, batch->place,
                  chunks_fill(&writer->layout, batch, spool_at(spool, batch->place)));
}

static bool push(struct sink *sink, bool now)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    if (!first_stripe(writer)->ending && !writer->finished)
        loss_log_post(&writer->set.loss_log);
    for (unsigned i = 0; now && i < writer->opened; i++)
        spool_flush(&writer->striping.stripes[i].spool);
    return false;
}

/* The other stripes have later packets, so the gaps that a stuck one leaves would not show. */
static void record_stuck_stripes(struct writer *writer)
{
    if (writer->opened == 1 || writer->set.ended_count == writer->opened)
        return;
    FOR_EACH_STRIPE (writer)
        if (!stripe->ended)
            loss_log_add(&writer->set.loss_log, loss_names[LOSS_SHUTDOWN], stripe_backlog(stripe));
    /* So that none closes the log again, should it come back. */
    if (atomic_fetch_add(&writer->set.ended_count, writer->opened) < writer->opened)
        loss_log_close(&writer->set.loss_log);
}

static void finish(struct sink *sink)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    if (writer->finished)
        return;
    writer->finished = true;
    FOR_EACH_STRIPE (writer)
        spool_begin_close(&stripe->spool);
    FOR_EACH_STRIPE (writer)
        writer->stuck |= !stripe_close(stripe);
    if (writer->stuck) {
        record_stuck_stripes(writer);
        struct error error;
        fail(&error, "gave up waiting for %s to be closed", sink->place);
        sink_fail(sink, &error);
    }
    writer->stuck |= !uploader_stop(writer->uploader);
}

static struct writer *start(struct output given, const struct capture_settings *capture,
                            const struct supply *supply, const struct paths *spared,
                            struct error *error)
{
    static const struct sink_ops ops = {stage, commit, fill, NULL, push, finish, refuse};
    static const struct format *const formats[] = {[FORMAT_PCAP] = &format_pcap,
                                                   [FORMAT_PCAPNG] = &format_pcapng,
                                                   [FORMAT_TCPDUMP] = &format_tcpdump,
                                                   [FORMAT_TEXT] = &format_text};
    const struct format *format = formats[capture->format];
    struct writer *writer = allocate(sizeof *writer);
    writer->capture = capture_copy(capture);
    writer->sink.ops = &ops;
    writer->sink.queue_count = 1;
    writer->sink.link_type = supply->link.type;
    writer->sink.takes_any_link = capture->format != FORMAT_PCAP;
    writer->sink.strips = capture->strip;
    writer->sink.has_comments = capture->comments;
    writer->sink.place =
        strcmp(capture->path, "-") ? writer->capture.path : capture_stdout_name(capture);
    writer->layout = (struct record_layout){
        .coding = format->coding,
        .snaplen = capture->format == FORMAT_TEXT ? MAX_PACKET_BYTES
                                                  : capture_snaplen(capture, supply->link.snaplen),
        .nanoseconds = capture->nanoseconds,
        .has_comments = capture->comments,
    };
    writer->set.store = (struct store){&writer->capture, spared, &writer->sink,
                                       .retention_lock = PTHREAD_MUTEX_INITIALIZER,
                                       .queue_lock = PTHREAD_MUTEX_INITIALIZER};
    writer->set.format = format;
    writer->set.encoding = (struct encoding){.supply = *supply, writer->layout, &writer->sink};
    striping_init(&writer->striping, capture_stripes(capture),
                  capture->format == FORMAT_PCAP && !capture->nanoseconds ? US : 1);
    if (capture->upload &&
        !(writer->uploader = uploader_start(&writer->set.store, supply->interfaces->live, error))) {
        fail_within(error, "capture \"%s\"", capture->name);
        writer_free(writer);
        return NULL;
    }
    while (writer->opened < writer->striping.count) {
        unsigned number = writer->opened++;
        if (stripe_open(&writer->striping.stripes[number], &writer->set, number, given, error)) {
            writer_free(writer);
            return NULL;
        }
    }
    return writer;
}

struct writer *writer_open(const struct capture_settings *capture, const struct supply *supply,
                           const struct paths *spared, struct error *error)
{
    return start((struct output){.fd = -1}, capture, supply, spared, error);
}

struct writer *writer_adopt(int fd, const struct capture_settings *capture,
                            const struct supply *supply, struct error *error)
{
    return start((struct output){fd, .path = text_copy(capture->path)}, capture, supply, NULL,
                 error);
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    finish(&writer->sink);
    if (writer->stuck)
        return;
    uploader_free(writer->uploader);
    capture_clear(&writer->capture);
    striping_clear(&writer->striping);
    loss_log_clear(&writer->set.loss_log);
    disk_guard_clear(&writer->set.store.retention_guard);
    paths_clear(&writer->set.store.queued);
    free(writer);
}

struct sink *writer_sink(struct writer *writer)
{
    return &writer->sink;
}

const struct capture_settings *writer_settings(const struct writer *writer)
{
    return &writer->capture;
}

bool writer_has_files(const struct writer *writer)
{
    return first_stripe(writer)->recording.housekeeping != NULL;
}

static bool has_open_files(const struct writer *writer)
{
    return writer_has_files(writer) && !writer->finished;
}

void writer_set_in_force(struct writer *writer, bool in_force)
{
    FOR_EACH_STRIPE (writer) {
        stripe->was_in_force |= in_force;
        if (has_open_files(writer))
            housekeeping_set_in_force(stripe->recording.housekeeping, in_force);
    }
    if (writer->uploader && has_open_files(writer))
        uploader_set_in_force(writer->uploader, in_force);
}

char *writer_upload_problem(const struct writer *writer)
{
    return writer->uploader ? uploader_problem(writer->uploader) : NULL;
}

bool writer_list_files(struct writer *writer, struct paths *paths)
{
    bool has_all = true;
    FOR_EACH_STRIPE (writer) {
        char *path = stripe_path(stripe);
        has_all &= path != NULL;
        if (path)
            paths_append(paths, path);
        free(path);
    }
    return has_all;
}

uint64_t writer_hasten(struct writer *writer)
{
    uint64_t oldest_ns = UINT64_MAX;
    FOR_EACH_STRIPE (writer) {
        uint64_t own_ns = has_open_files(writer) ? stripe_hasten(stripe) : UINT64_MAX;
        oldest_ns = MIN(oldest_ns, own_ns);
    }
    uint64_t unsaved_ns = counter_get(&writer->set.loss_log.unsaved_from_ns);
    bool is_saving = has_open_files(writer) && writer->set.ended_count < writer->opened;
    return unsaved_ns && is_saving ? MIN(oldest_ns, unsaved_ns) : oldest_ns;
}

void writer_watch(struct writer *writer, uint64_t now_ns)
{
    bool is_down = true;
    FOR_EACH_STRIPE (writer) {
        is_down &= stripe->is_losing;
        if (writer->opened > 1 && has_open_files(writer))
            stripe_watch(stripe, now_ns);
    }
    writer->sink.is_down = is_down;
}

void writer_inherit(struct writer *writer, const struct writer *earlier)
{
    if (writer->uploader && earlier->uploader)
        uploader_inherit(writer->uploader, earlier->uploader);
    loss_log_succeed(&writer->set.loss_log, &earlier->set.loss_log);
    uint64_t lost = counter_get(&earlier->sink.lost[LOSS_QUEUE_FULL]) - earlier->told_losses +
                    counter_get(&earlier->set.untold_losses);
    FOR_EACH_STRIPE (earlier) {
        if (!stripe->ended)
            return;
        lost += stripe->recording.encoder.encoding.lost_before;
    }
    atomic_fetch_add(&first_stripe(writer)->recording.inherited_losses, lost);
}

/* A name with a time in it changes at a `rotate`. */
static bool has_one_name(const struct capture_settings *capture)
{
    return !capture_rotates(capture) &&
           (!capture->preserving ||
            (capture_path_count(capture) == 1 && !pattern_has_time(capture->path)));
}

bool writer_find_file(struct writer *writer, uint64_t packet, char **path)
{
    *path = NULL;
    if (!writer_has_files(writer))
        return true;
    if (has_one_name(&writer->capture)) {
        if (!(*path = stripe_path(first_stripe(writer))))
            *path = file_map_find(&first_stripe(writer)->file_map, MAX(packet, 1));
        return true;
    }
    if (!packet)
        return true;
    /* Its stripe is chosen only as it is committed. */
    if (packet > counter_get(&writer->sink.taken))
        return writer->finished;
    struct stripe *stripe = striping_find(&writer->striping, &packet);
    bool is_put = stripe && packet <= counter_get(&stripe->put);
    if (is_put)
        *path = file_map_find(&stripe->file_map, packet);
    if (!stripe || is_put || writer->finished)
        return true;
    spool_nudge(&stripe->spool);
    return false;
}

void writer_rotate(struct writer *writer)
{
    FOR_EACH_STRIPE (writer)
        if (writer_has_files(writer))
            stripe_rotate(stripe);
}

bool writer_is_rotating(const struct writer *writer)
{
    bool is = false;
    FOR_EACH_STRIPE (writer)
        is |= has_open_files(writer) && stripe_is_rotating(stripe);
    return is;
}

bool writer_wind_down(struct writer *writer)
{
    bool is_over = true;
    FOR_EACH_STRIPE (writer)
        is_over &= writer->finished || stripe_wind_down(stripe);
    return is_over &&
           (writer->finished || !writer->uploader || uploader_wind_down(writer->uploader));
}

static bool is_standard_output(const struct writer *writer)
{
    return strcmp(writer->capture.path, "-") == 0;
}

bool writer_is_at(struct writer *writer, const char *path)
{
    if (is_standard_output(writer))
        return strcmp(path, "-") == 0;
    bool is_at = false;
    FOR_EACH_STRIPE (writer)
        is_at |= stripe_is_at(stripe, path);
    return is_at;
}

bool writer_is_sound(struct writer *writer)
{
    bool is_sound = true;
    FOR_EACH_STRIPE (writer) {
        const struct recording *recording = &stripe->recording;
        bool has_failed = recording->has_failed;
        char *path = stripe_path(stripe);
        is_sound &= !has_failed || (recording->awaits_room && writer_has_files(writer));
        is_sound &=
            (has_failed && !path) || is_standard_output(writer) || stripe_is_at(stripe, NULL);
        free(path);
    }
    return is_sound;
}
