#include "capture/write/stripe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* A live capture has to ride out a pause of the disk; a file can simply wait. */
#define LIVE_SPOOL_BYTES (64 * MIB)
#define READER_SPOOL_BYTES (16 * MIB)
#define FILE_SPOOL_BYTES (4 * MIB)
#define BATCH_BYTES (512 * KIB)
#define STALL_S 5

/* After the recording has had its say. `drained` is how far the spool will then be. */
static void publish_state(struct stripe *stripe, uint64_t drained)
{
    struct recording *recording = &stripe->recording;
    uint64_t *lost = &recording->encoder.encoding.lost_before;
    stripe->is_losing = recording->failure != 0;
    if (*lost && recording->capture->stripes > 1 &&
        drained == counter_get(&stripe->spool.published)) {
        atomic_fetch_add(&stripe->set->untold_losses, *lost);
        *lost = 0;
    }
}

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
    publish_state(stripe, counter_get(&stripe->spool.drained) + done);
    return done;
}

static void end(struct stripe *stripe)
{
    const struct spool *spool = &stripe->spool;
    struct loss_log *log = stripe->recording.loss_log;
    struct time_range left = {0};
    recording_end(&stripe->recording, stripe->was_in_force);
    for (uint64_t at = counter_get(&spool->drained); at < counter_get(&spool->published);) {
        const struct chunk *chunk = (const struct chunk *)spool_at(spool, at);
        time_range_add(&left, chunk->packets);
        at += chunk_span(chunk);
    }
    loss_log_add(log, loss_names[LOSS_SHUTDOWN], left);
    if (++stripe->set->ended_count == capture_stripes(stripe->recording.capture))
        loss_log_close(log);
    else
        loss_log_save(log);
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
    publish_state(stripe, counter_get(&spool->drained));
    loss_log_save(recording->loss_log);
}

int stripe_open(struct stripe *stripe, struct stripe_set *set, unsigned number, struct output given,
                struct error *error)
{
    const struct capture_settings *capture = set->store.capture;
    struct recording *recording = &stripe->recording;
    file_map_init(&stripe->file_map);
    stripe->has_reader = given.fd >= 0;
    stripe->set = set;
    recording->live = set->encoding.supply.interfaces->live;
    recording->loss_log = &set->loss_log;
    recording->encoder.format = set->format;
    recording->encoder.encoding = set->encoding;
    recording->encoder.sink = set->store.sink;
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
    if (recording_open(recording, &set->store, number, given, &stripe->spool.closing, error))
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

struct time_range stripe_backlog(const struct stripe *stripe)
{
    const struct recording *recording = &stripe->recording;
    uint64_t taken = counter_get(&stripe->taken);
    uint64_t settled = counter_get(&recording->encoder.sent) + counter_get(&recording->lost);
    return (struct time_range){taken - MIN(settled, taken),
                               counter_get(&recording->encoder.reached_ns),
                               counter_get(&stripe->latest_ns)};
}

void stripe_commit(struct stripe *stripe, struct sink_batch *batch)
{
    uint32_t first = batch->committed;
    if (!stripe_backlog(stripe).count)
        counter_set(&stripe->recording.encoder.reached_ns, batch->given.packets[first].time_ns);
    spool_commit(&stripe->spool, batch);
    if (batch->committed > first)
        counter_set(&stripe->latest_ns, batch->given.packets[batch->committed - 1].time_ns);
    counter_add(&stripe->taken, batch->committed - first);
}

char *stripe_path(struct stripe *stripe)
{
    struct recording *recording = &stripe->recording;
    pthread_mutex_lock(&recording->lock);
    char *path = text_copy(recording->output.path);
    pthread_mutex_unlock(&recording->lock);
    return path;
}

uint64_t stripe_hasten(struct stripe *stripe)
{
    if (stripe->ended)
        return UINT64_MAX;
    struct time_range backlog = stripe_backlog(stripe);
    spool_nudge(&stripe->spool);
    return backlog.count ? backlog.first_ns : UINT64_MAX;
}

void stripe_watch(struct stripe *stripe, uint64_t now_ns)
{
    uint64_t backlog = stripe_backlog(stripe).count;
    uint64_t count = counter_get(&stripe->recording.encoder.sent);
    if (!backlog || count != stripe->moved_count || !stripe->moved_ns) {
        stripe->moved_ns = now_ns;
        stripe->moved_count = count;
        stripe->is_stalled = false;
    }
    if (stripe->is_stalled || now_ns - stripe->moved_ns < STALL_S * SECOND)
        return;
    struct error error;
    char *path = stripe_path(stripe);
    fail(&error, "the disk under %s has taken nothing for %d s; %" PRIu64 " packets wait for it",
         path ? path : stripe->recording.capture->path, STALL_S, backlog);
    sink_complain(stripe->recording.sink, &error);
    stripe->is_stalled = true;
    free(path);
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
