#include "capture/write/stripe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* A live capture has to ride out a pause of the disk; a file can simply wait. */
#define LIVE_SPOOL_BYTES (64 * MIB)
#define READER_SPOOL_BYTES (16 * MIB)
#define FILE_SPOOL_BYTES (4 * MIB)
#define BATCH_BYTES (512 * KIB)

static size_t drain(void *context, const uint8_t *chunks, size_t size)
{
    struct stripe *stripe = context;
    struct recording *recording = &stripe->recording;
    size_t done = 0;
    uint64_t put = counter_get(&stripe->put);
    recording_look(recording);
    while (done < MIN(size, BATCH_BYTES)) {
        struct chunk chunk = *(const struct chunk *)(chunks + done);
        done += chunk_span(&chunk);
        __builtin_prefetch(chunks + done);
        while (chunk.packets.count) {
            uint64_t count = recording_put(recording, &chunk);
            if (stripe->mapped_changes <= recording->changes)
                file_map_add(&stripe->file_map, put + 1, recording->output.path);
            stripe->mapped_changes = recording->changes + 1;
            put += count;
        }
    }
    counter_set(&stripe->put, put);
    recording_push(recording, recording->capture->unbuffered && done == size);
    stripe->is_losing = recording->failure != 0;
    return done;
}

static void end(struct stripe *stripe)
{
    const struct spool *spool = &stripe->spool;
    struct loss_log *log = &stripe->recording.loss_log;
    struct time_range left = {0};
    recording_end(&stripe->recording, stripe->was_in_force);
    for (uint64_t at = counter_get(&spool->drained); at < counter_get(&spool->published);) {
        const struct chunk *chunk = (const struct chunk *)spool_at(spool, at);
        time_range_add(&left, chunk->packets);
        at += chunk_span(chunk);
    }
    loss_log_add(log, loss_names[LOSS_SHUTDOWN], left);
    loss_log_close(log);
    stripe->ended = true;
}

static void tend(void *context, bool idle)
{
    struct stripe *stripe = context;
    struct recording *recording = &stripe->recording;
    struct spool *spool = &stripe->spool;
    uint64_t asked = counter_get(&stripe->rotations_asked);
    bool ending = stripe->ending && counter_get(&spool->drained) == counter_get(&spool->published);
    if (stripe->ended)
        return;
    recording_look(recording);
    uint64_t losses = counter_get(&recording->sink->lost[LOSS_QUEUE_FULL]);
    if (stripe->has_reader && !recording->failure && (ending || losses != stripe->noticed_losses))
        encoder_put_notice(&recording->encoder, stripe->noticed_losses = losses, ending);
    if (ending || spool->closing) {
        end(stripe);
        return;
    }
    if (asked > counter_get(&stripe->rotations_done) &&
        counter_get(&spool->drained) >= counter_get(&stripe->rotate_after)) {
        recording_rotate(recording);
        counter_set(&stripe->files_then, housekeeping_taken(recording->housekeeping));
        counter_set(&stripe->rotations_done, asked);
    } else {
        recording_push(recording, idle);
    }
    stripe->is_losing = recording->failure != 0;
    loss_log_save(&recording->loss_log);
}

int stripe_open(struct stripe *stripe, struct store *store, unsigned number, struct output given,
                const struct format *format, const struct encoding *encoding, struct error *error)
{
    const struct capture_settings *capture = store->capture;
    struct recording *recording = &stripe->recording;
    file_map_init(&stripe->file_map);
    stripe->has_reader = given.fd >= 0;
    recording->live = encoding->supply.interfaces->live;
    recording->encoder.format = format;
    recording->encoder.encoding = *encoding;
    recording->encoder.sink = store->sink;
    struct spool_settings spool = {
        .thread_name = "writer",
        .size_bytes = stripe->has_reader ? READER_SPOOL_BYTES
                      : recording->live  ? LIVE_SPOOL_BYTES
                                         : FILE_SPOOL_BYTES,
        .batch_bytes = capture->unbuffered ? 1 : BATCH_BYTES,
        .drain = drain,
        .context = stripe,
        .tend = tend,
    };
    /* With several stripes, the files' numbers do not give the packets' order anyway. */
    if (capture->preserving && capture_rotates(capture) && capture_stripes(capture) == 1)
        succession_join(&recording->succession, capture->path, &stripe->spool);
    if (recording_open(recording, store, number, given, &stripe->spool.closing, error))
        return -1;
    stripe->is_losing = recording->failure != 0;
    if (spool_open(&stripe->spool, &spool, error))
        return -1;
    spool_nudge(&stripe->spool);
    return 0;
}

bool stripe_close(struct stripe *stripe)
{
    return spool_close(&stripe->spool) && recording_clear(&stripe->recording);
}

static bool has_backlog(const struct stripe *stripe)
{
    uint64_t taken = counter_get(&stripe->taken);
    return taken >
           counter_get(&stripe->recording.encoder.sent) + counter_get(&stripe->recording.lost);
}

void stripe_commit(struct stripe *stripe, struct sink_batch *batch)
{
    uint32_t first = batch->committed;
    if (!has_backlog(stripe))
        counter_set(&stripe->recording.encoder.reached_ns, batch->given.packets[first].time_ns);
    spool_commit(&stripe->spool, batch);
    counter_add(&stripe->taken, batch->committed - first);
}

char *stripe_path(struct stripe *stripe)
{
    struct recording *recording = &stripe->recording;
    pthread_mutex_lock(&recording->lock);
    char *path = recording->output.path ? text_copy(recording->output.path) : NULL;
    pthread_mutex_unlock(&recording->lock);
    return path;
}

uint64_t stripe_hasten(struct stripe *stripe)
{
    if (stripe->ended)
        return UINT64_MAX;
    const struct recording *recording = &stripe->recording;
    uint64_t oldest_ns =
        has_backlog(stripe) ? counter_get(&recording->encoder.reached_ns) : UINT64_MAX;
    uint64_t unsaved_ns = counter_get(&recording->loss_log.unsaved_from_ns);
    spool_nudge(&stripe->spool);
    return unsaved_ns ? MIN(oldest_ns, unsaved_ns) : oldest_ns;
}

void stripe_rotate(struct stripe *stripe)
{
    counter_set(&stripe->rotate_after, counter_get(&stripe->spool.published));
    counter_add(&stripe->rotations_asked, 1);
    spool_nudge(&stripe->spool);
}

bool stripe_is_rotating(const struct stripe *stripe)
{
    return !stripe->ended &&
           (counter_get(&stripe->rotations_done) < counter_get(&stripe->rotations_asked) ||
            housekeeping_closed(stripe->recording.housekeeping) < counter_get(&stripe->files_then));
}

bool stripe_wind_down(struct stripe *stripe)
{
    const struct housekeeping *housekeeping = stripe->recording.housekeeping;
    stripe->ending = true;
    spool_flush(&stripe->spool);
    spool_nudge(&stripe->spool);
    return stripe->ended && (!housekeeping || housekeeping_has_ended(housekeeping));
}

bool stripe_is_at(struct stripe *stripe, const char *path)
{
    struct recording *recording = &stripe->recording;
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
