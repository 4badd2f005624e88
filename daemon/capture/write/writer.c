#include "capture/write/writer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "block/spool.h"
#include "capture/write/file_map.h"
#include "capture/write/recording.h"

/* A live capture has to ride out a pause of the disk; a file can simply wait. */
#define LIVE_SPOOL_BYTES (64 * MIB)
#define READER_SPOOL_BYTES (16 * MIB)
#define FILE_SPOOL_BYTES (4 * MIB)
#define BATCH_BYTES (512 * KIB)

struct writer {
    struct sink sink;
    struct capture_settings capture;
    struct spool spool;
    struct record_layout layout;
    uint64_t told_losses;      /* the datapath's: as are the next three */
    struct time_range refused; /* by the last offer; they may be lost, or offered again */
    uint64_t dated_losses;
    struct time_range unposted;
    counter rotations_asked;
    counter rotate_after; /* this much of the spool */
    counter rotations_done;
    counter files_then; /* given to the housekeeping thread, by the end of the last one */
    bool has_reader;
    uint64_t noticed_losses; /* the thread's: those that the reader has been told of */
    atomic_bool was_in_force;
    atomic_bool ending;
    atomic_bool ended;
    bool finished;
    bool stuck;
    struct recording recording CACHE_ALIGNED;
    counter put; /* the thread's: packets */
    uint64_t
        mapped_changes; /* likewise: the recording's, plus 1, when the file map was last told */
    struct file_map file_map;
};

static size_t drain(void *context, const uint8_t *records, size_t size)
{
    struct writer *writer = context;
    size_t done = 0;
    uint64_t put = counter_get(&writer->put);
    recording_look(&writer->recording);
    while (done < MIN(size, BATCH_BYTES)) {
        struct chunk chunk = *(const struct chunk *)(records + done);
        done += chunk_span(&chunk);
        __builtin_prefetch(records + done);
        while (chunk.packets.count) {
            uint64_t count = recording_put(&writer->recording, &chunk);
            if (writer->mapped_changes <= writer->recording.changes)
                file_map_add(&writer->file_map, put + 1, writer->recording.output.path);
            writer->mapped_changes = writer->recording.changes + 1;
            put += count;
        }
    }
    counter_set(&writer->put, put);
    recording_push(&writer->recording, writer->capture.unbuffered && done == size);
    return done;
}

/* The datapath, or the thread once that has let go. The caller of `offer` counts what is lost. */
static void date_losses(struct writer *writer)
{
    if (!writer->refused.count)
        return;
    uint64_t losses = counter_get(&writer->sink.lost[LOSS_QUEUE_FULL]);
    time_range_add(&writer->unposted,
                   (struct time_range){losses - writer->dated_losses, writer->refused.first_ns,
                                       writer->refused.last_ns});
    writer->dated_losses = losses;
    writer->refused.count = 0;
}

/* What a stop leaves in the spool, or in the history's delay. */
static struct time_range find_abandoned(const struct writer *writer)
{
    const struct spool *spool = &writer->spool;
    struct time_range left = {0};
    for (uint64_t at = counter_get(&spool->drained); at < counter_get(&spool->published);) {
        const struct chunk *chunk = (const struct chunk *)spool_at(spool, at);
        time_range_add(&left, chunk->packets);
        at += chunk_span(chunk);
    }
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    uint64_t queued = sink_count(&writer->sink).queued;
    uint64_t delayed_ns = counter_get(&writer->sink.delayed_from_ns);
    time_range_add(&left, (struct time_range){queued - MIN(left.count, queued),
                                              delayed_ns ? delayed_ns : now_ns, now_ns});
    return left;
}

static void end(struct writer *writer)
{
    struct loss_log *log = &writer->recording.loss_log;
    recording_end(&writer->recording, writer->was_in_force);
    date_losses(writer);
    loss_log_add(log, loss_names[LOSS_QUEUE_FULL], writer->unposted);
    loss_log_add(log, loss_names[LOSS_SHUTDOWN], find_abandoned(writer));
    loss_log_save(log);
    writer->ended = true;
}

static void tend(void *context, bool idle)
{
    struct writer *writer = context;
    struct spool *spool = &writer->spool;
    uint64_t asked = counter_get(&writer->rotations_asked);
    bool ending = writer->ending && counter_get(&spool->drained) == counter_get(&spool->published);
    if (writer->ended)
        return;
    recording_look(&writer->recording);
    uint64_t losses = counter_get(&writer->sink.lost[LOSS_QUEUE_FULL]);
    if (writer->has_reader && !writer->recording.failure &&
        (ending || losses != writer->noticed_losses))
        encoder_put_notice(&writer->recording.encoder, writer->noticed_losses = losses, ending);
    if (ending || spool->closing) {
        end(writer);
        return;
    }
    if (asked > counter_get(&writer->rotations_done) &&
        counter_get(&spool->drained) >= counter_get(&writer->rotate_after)) {
        recording_rotate(&writer->recording);
        counter_set(&writer->files_then, housekeeping_taken(writer->recording.housekeeping));
        counter_set(&writer->rotations_done, asked);
    } else {
        recording_push(&writer->recording, idle);
    }
    loss_log_save(&writer->recording.loss_log);
}

static bool has_backlog(const struct writer *writer)
{
    const struct sink *sink = &writer->sink;
    uint64_t taken = counter_get(&writer->sink.taken);
    return taken > counter_get(&sink->sent) + counter_get(&sink->lost[LOSS_DISK_FULL]) +
                       counter_get(&sink->lost[LOSS_WRITE_ERROR]);
}

static void stage(struct sink *sink, struct sink_batch *batch)
{
    chunks_measure(&CONTAINER_OF(sink, struct writer, sink)->layout, batch);
}

static void commit(struct sink *sink, struct sink_batch *batch)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    const struct packet *packets = batch->given.packets;
    uint32_t first = batch->committed;
    date_losses(writer);
    if (!has_backlog(writer))
        counter_set(&writer->recording.encoder.reached_ns, packets[first].time_ns);
    spool_commit(&writer->spool, batch);
    if (batch->committed > first) {
        uint64_t losses = counter_get(&sink->lost[LOSS_QUEUE_FULL]);
        batch->given.lost_before += losses - writer->told_losses;
        writer->told_losses = losses;
    }
    counter_add(&sink->taken, batch->committed - first);
    writer->refused = (struct time_range){0};
    for (uint32_t i = batch->committed; i < batch->given.count; i++)
        time_range_add(&writer->refused, time_range_of(packets[i].time_ns));
}

static void fill(struct sink *sink, struct sink_batch *batch)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    size_t size_bytes = chunks_fill(&writer->layout, batch, spool_at(&writer->spool, batch->place));
    spool_publish(&writer->spool, batch->place, size_bytes);
}

static bool push(struct sink *sink, bool now)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    if (!writer->ending && !writer->finished) {
        date_losses(writer);
        loss_log_post(&writer->recording.loss_log, &writer->unposted);
    }
    if (now)
        spool_flush(&writer->spool);
    return false;
}

static void finish(struct sink *sink)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    if (writer->finished)
        return;
    writer->finished = true;
    writer->stuck = !spool_close(&writer->spool) || !recording_clear(&writer->recording);
    if (writer->stuck) {
        struct error error;
        fail(&error, "gave up waiting for %s to be closed", sink->place);
        sink_fail(sink, &error);
    }
}

static struct writer *start(struct output given, const struct capture_settings *capture,
                            const struct supply *supply, const struct paths *spared,
                            struct error *error)
{
    static const struct sink_ops ops = {stage, commit, fill, NULL, push, finish};
    static const struct format *const formats[] = {[FORMAT_PCAP] = &format_pcap,
                                                   [FORMAT_PCAPNG] = &format_pcapng,
                                                   [FORMAT_TEXT] = &format_text};
    struct writer *writer = allocate(sizeof *writer);
    struct recording *recording = &writer->recording;
    bool live = supply->interfaces->live;
    writer->capture = capture_copy(capture);
    file_map_init(&writer->file_map);
    writer->has_reader = given.fd >= 0;
    writer->sink.ops = &ops;
    writer->sink.queue_count = 1;
    writer->sink.link_type = supply->link.type;
    writer->sink.takes_any_link = capture->format != FORMAT_PCAP;
    writer->sink.has_comments = capture->comments;
    writer->sink.place = strcmp(capture->path, "-") ? writer->capture.path : "standard output";
    writer->layout = (struct record_layout){
        .coding = formats[capture->format]->coding,
        .snaplen = capture->format == FORMAT_TEXT ? MAX_PACKET_BYTES
                   : capture->snaplen             ? MIN(supply->link.snaplen, capture->snaplen)
                                                  : supply->link.snaplen,
        .nanoseconds = capture->nanoseconds,
        .has_comments = capture->comments,
    };
    recording->capture = &writer->capture;
    recording->sink = recording->encoder.sink = &writer->sink;
    recording->live = live;
    recording->encoder.format = formats[capture->format];
    recording->encoder.encoding =
        (struct encoding){.supply = *supply, writer->layout, &writer->sink};
    struct spool_settings spool = {
        .thread_name = "writer",
        .size_bytes = given.fd >= 0 ? READER_SPOOL_BYTES
                      : live        ? LIVE_SPOOL_BYTES
                                    : FILE_SPOOL_BYTES,
        .batch_bytes = capture->unbuffered ? 1 : BATCH_BYTES,
        .drain = drain,
        .context = writer,
        .tend = tend,
    };
    if (capture->preserving && capture_rotates(capture))
        succession_join(&recording->succession, writer->capture.path, &writer->spool);
    if (recording_open(recording, given, spared, &writer->spool.closing, error) ||
        spool_open(&writer->spool, &spool, error)) {
        writer_free(writer);
        return NULL;
    }
    spool_nudge(&writer->spool);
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
    capture_clear(&writer->capture);
    file_map_clear(&writer->file_map);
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

void writer_set_in_force(struct writer *writer, bool in_force)
{
    writer->was_in_force |= in_force;
    if (writer_has_files(writer) && !writer->finished)
        housekeeping_set_in_force(writer->recording.housekeeping, in_force);
}

bool writer_has_files(const struct writer *writer)
{
    return writer->recording.housekeeping != NULL;
}

char *writer_path(struct writer *writer)
{
    struct recording *recording = &writer->recording;
    pthread_mutex_lock(&recording->lock);
    char *path = recording->output.path ? text_copy(recording->output.path) : NULL;
    pthread_mutex_unlock(&recording->lock);
    return path;
}

uint64_t writer_hasten(struct writer *writer)
{
    if (writer->ended || writer->finished || !writer_has_files(writer))
        return UINT64_MAX;
    const struct recording *recording = &writer->recording;
    uint64_t oldest_ns =
        has_backlog(writer) ? counter_get(&recording->encoder.reached_ns) : UINT64_MAX;
    uint64_t unsaved_ns = counter_get(&recording->loss_log.unsaved_from_ns);
    spool_nudge(&writer->spool);
    return unsaved_ns ? MIN(oldest_ns, unsaved_ns) : oldest_ns;
}

bool writer_awaits_room(const struct writer *writer)
{
    return writer->sink.failed && writer->recording.awaits_room && writer_has_files(writer);
}

void writer_inherit(struct writer *writer, const struct writer *earlier)
{
    if (earlier->ended)
        atomic_fetch_add(&writer->recording.inherited_losses,
                         earlier->recording.encoder.encoding.lost_before +
                             counter_get(&earlier->sink.lost[LOSS_QUEUE_FULL]) -
                             earlier->told_losses);
}

bool writer_find_file(struct writer *writer, uint64_t packet, char **path)
{
    bool rotates = capture_rotates(&writer->capture);
    bool is_put = packet <= counter_get(&writer->put);
    *path = NULL;
    if (!writer_has_files(writer))
        return true;
    if (!packet || !rotates || !is_put)
        *path = writer_path(writer);
    if (!*path)
        *path = file_map_find(&writer->file_map, MAX(packet, 1));
    if (!rotates || is_put || writer->finished)
        return true;
    spool_nudge(&writer->spool);
    return false;
}

void writer_rotate(struct writer *writer)
{
    if (!writer_has_files(writer))
        return;
    counter_set(&writer->rotate_after, counter_get(&writer->spool.published));
    counter_add(&writer->rotations_asked, 1);
    spool_nudge(&writer->spool);
}

bool writer_is_rotating(const struct writer *writer)
{
    if (writer->finished || writer->ended || !writer_has_files(writer))
        return false;
    return counter_get(&writer->rotations_done) < counter_get(&writer->rotations_asked) ||
           housekeeping_closed(writer->recording.housekeeping) < counter_get(&writer->files_then);
}

bool writer_wind_down(struct writer *writer)
{
    if (writer->finished)
        return true;
    writer->ending = true;
    spool_flush(&writer->spool);
    spool_nudge(&writer->spool);
    return writer->ended &&
           (!writer_has_files(writer) || housekeeping_has_ended(writer->recording.housekeeping));
}

bool writer_is_at(struct writer *writer, const char *path)
{
    struct recording *recording = &writer->recording;
    if (strcmp(writer->capture.path, "-") == 0)
        return !path || strcmp(path, "-") == 0;
    pthread_mutex_lock(&recording->lock);
    int fd = fcntl(recording->output.fd, F_DUPFD_CLOEXEC, 3);
    char *own = fd < 0 ? NULL : text_copy(recording->output.path);
    pthread_mutex_unlock(&recording->lock);
    bool is_at = own && file_is_open_as(path ? path : own, fd);
    if (own)
        close(fd);
    free(own);
    return is_at;
}
