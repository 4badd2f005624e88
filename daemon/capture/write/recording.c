#include "capture/write/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "capture/store/place.h"

#define RETRY_NS SECOND
/* On a quiet link, a period's last packets may still be on their way. */
#define GRACE_NS (100 * MS)
#define HOLE_LOOK_NS (20 * MS)
#define NEVER UINT64_MAX

static void lose(struct recording *recording, struct time_range lost)
{
    int failure = recording->failure;
    enum loss cause = failure == ENOSPC || failure == EDQUOT ? LOSS_DISK_FULL
                      : failure == ECANCELED                 ? LOSS_SHUTDOWN
                                                             : LOSS_WRITE_ERROR;
    recording->encoder.encoding.lost_before += lost.count;
    loss_log_add(recording->loss_log, loss_names[cause], lost);
    if (lost.count)
        counter_set(&recording->encoder.reached_ns, lost.last_ns);
    sink_lose(recording->sink, cause, lost.count);
    counter_add(&recording->lost, lost.count);
}

/* A lone stripe also answers for the packets that found its spool full. */
static uint64_t count_lost(const struct recording *recording)
{
    return recording->capture->stripes > 1 ? counter_get(&recording->lost)
                                           : sink_counts_lost(sink_count(recording->sink));
}

static void report_failure(struct recording *recording, const struct error *error)
{
    if (!recording->has_failed) {
        recording->lost_then = count_lost(recording);
        recording->error = *error;
    }
    recording->sent_then = counter_get(&recording->sink->sent);
    recording->has_failed = true;
    sink_fail(recording->sink, error);
}

static void note_failure(struct recording *recording, int cause, const struct error *error)
{
    recording->failure = cause;
    recording->awaits_room = cause == ENOSPC;
    /* Free space can be watched for, and other folders tried, unless that has just proved vain. */
    bool is_hopeful = cause == ENOSPC || capture_path_count(recording->capture) > 1;
    recording->retry_ns = is_hopeful && !recording->has_failed ? 0 : clock_now() + RETRY_NS;
    if (cause != ECANCELED)
        report_failure(recording, error);
}

/* Returns whether writing can go on. */
static bool check_encoder(struct recording *recording)
{
    int cause = encoder_failure(&recording->encoder);
    if (!cause)
        return !recording->failure;
    struct error error;
    struct time_range lost = encoder_cut_back(&recording->encoder);
    errno = cause;
    fail_errno(&error, "cannot write %s", recording->output.path);
    note_failure(recording, cause, &error);
    lose(recording, lost);
    return false;
}

static struct output swap_output(struct recording *recording, struct output next)
{
    pthread_mutex_lock(&recording->lock);
    struct output previous = recording->output;
    recording->output = next;
    recording->changes++;
    pthread_mutex_unlock(&recording->lock);
    return previous;
}

static void finish_output(struct recording *recording)
{
    if (recording->failure || recording->output.fd < 0)
        return;
    encoder_end(&recording->encoder);
    check_encoder(recording);
}

static void discard(struct recording *recording)
{
    const struct output *output = &recording->output;
    if (!output->path || !output->is_file || !recording->capture->preserving ||
        !file_is_open_as(output->path, output->fd))
        return;
    char *index = index_path(output->path);
    char *real = realpath(output->path, NULL);
    unlink(index);
    unlink(real ? real : output->path);
    free(real);
    free(index);
}

static void release(struct recording *recording, struct output output)
{
    if (output.is_file && recording->housekeeping) {
        housekeeping_take(recording->housekeeping, output);
        return;
    }
    if (output.fd >= 0 && close(output.fd) && errno != EINTR) {
        struct error error;
        fail_errno(&error, "cannot write %s", output.path);
        report_failure(recording, &error);
    }
    index_free(output.index);
    free(output.path);
}

static void begin_output(struct recording *recording)
{
    recording->failure = 0;
    encoder_begin(&recording->encoder, &recording->output);
    encoder_flush(&recording->encoder);
    check_encoder(recording);
}

static void close_output(struct recording *recording)
{
    release(recording, swap_output(recording, (struct output){.fd = -1}));
}

/* Under tcpdump's rules a name can come round before the command has finished with its file. */
static void await_command(struct recording *recording, time_t time, bool is_new_period)
{
    char *name = recording->capture->post_rotate.count
                     ? series_reused_name(&recording->series, time, is_new_period)
                     : NULL;
    if (!name)
        return;
    close_output(recording);
    if (!housekeeping_await(recording->housekeeping, name, recording->encoder.disk.closing))
        recording->failure = ECANCELED;
    free(name);
}

/* The next is opened first, so that a command that is run on a closed file finds it moved aside. */
static void next_output(struct recording *recording, uint64_t time_ns, bool is_new_period)
{
    struct output next = {.fd = -1};
    struct error error;
    time_t time = (time_t)(time_ns / SECOND);
    finish_output(recording);
    if (!recording->failure)
        await_command(recording, time, is_new_period);
    recording->unopened_ns = 0;
    if (recording->failure && !recording->capture->preserving)
        return;
    /* A service leaves no file that lacks even a header. */
    if (!recording->encoder.whole_bytes)
        discard(recording);
    if (recording->failure)
        series_move_on(&recording->series);
    bool is_vain = recording->failure == ENOSPC && !series_has_room(&recording->series);
    if (!is_vain && series_open_next(&recording->series, time, is_new_period, &next, &error))
        note_failure(recording, errno ? errno : EIO, &error);
    release(recording, swap_output(recording, next));
    if (next.fd >= 0)
        begin_output(recording);
    housekeeping_note_new_file(recording->housekeeping);
}

/* For a file that is sound, and has only reached its size or its time. */
static void rotate_in_turn(struct recording *recording, uint64_t time_ns, bool is_new_period)
{
    if (!succession_may_rotate(&recording->succession))
        return;
    next_output(recording, time_ns, is_new_period);
    succession_rotated(&recording->succession);
}

/* A service's periods start at round times, and tcpdump's when it does. */
static void plan_period(struct recording *recording, uint64_t now_ns)
{
    const struct capture_settings *capture = recording->capture;
    uint64_t period_ns = capture->rotate_ns;
    uint64_t origin_ns = capture->preserving ? 0 : recording->encoder.encoding.started_ns;
    bool is_last = ++recording->periods == capture->file_limit && !capture->rotate_bytes;
    recording->due_ns = period_ns && !is_last && recording->housekeeping
                            ? now_ns - (now_ns - MIN(origin_ns, now_ns)) % period_ns + period_ns
                            : NEVER;
}

static void begin_period(struct recording *recording, uint64_t now_ns)
{
    plan_period(recording, now_ns);
    uint64_t due_ns = recording->due_ns;
    uint64_t start_ns = due_ns == NEVER ? now_ns : due_ns - recording->capture->rotate_ns;
    char *reused = series_reused_name(&recording->series, (time_t)(start_ns / SECOND), true);
    if (reused) {
        finish_output(recording);
        close_output(recording);
        recording->unopened_ns = start_ns;
    } else {
        rotate_in_turn(recording, start_ns, true);
    }
    free(reused);
}

/* A packet's own time keeps names true to their content while the disk is behind. */
static uint64_t time_for(const struct recording *recording, const struct chunk *chunk)
{
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    return recording->live ? MIN(chunk->packets.first_ns, now_ns) : now_ns;
}

void recording_rotate(struct recording *recording)
{
    if (recording->housekeeping)
        next_output(recording, clock_read(CLOCK_REALTIME), false);
}

/* A write that follows a truncation leaves one. Looking waits for the write that is in flight. */
static bool has_hole(struct recording *recording)
{
    uint64_t now_ns = clock_now();
    if (!recording->encoder.whole_bytes ||
        (recording->encoder.disk.flying_end && now_ns < recording->hole_look_ns))
        return false;
    recording->hole_look_ns = now_ns + HOLE_LOOK_NS;
    return lseek(recording->output.fd, 0, SEEK_DATA) > 0;
}

/* Writing would go on succeeding, into a file that nobody can open or read. */
static void check_for_meddling(struct recording *recording)
{
    const struct output *output = &recording->output;
    uint64_t whole_bytes = recording->encoder.whole_bytes;
    struct stat status;
    if (output->fd < 0 || fstat(output->fd, &status))
        return;
    if (status.st_nlink && (uint64_t)status.st_size >= whole_bytes && !has_hole(recording))
        return;
    struct error error;
    fail(&error, "%s was %s while it was being written; a new file follows", output->path,
         status.st_nlink ? "truncated" : "deleted");
    sink_complain(recording->sink, &error);
    if (!status.st_size)
        discard(recording);
    recording_rotate(recording);
}

static void try_again(struct recording *recording)
{
    if (clock_now() < recording->retry_ns ||
        (recording->failure == ENOSPC && !series_has_room(&recording->series)))
        return;
    /* The same file would meet a size limit again. */
    if (recording->output.fd < 0 || capture_path_count(recording->capture) > 1 ||
        (recording->failure == EFBIG && capture_rotates(recording->capture))) {
        recording_rotate(recording);
        return;
    }
    recording->failure = 0;
    encoder_resume(&recording->encoder);
    recording_push(recording, true);
}

/* Only a packet in a file shows that the trouble is over. It may be another stripe's, since this
 * one can be long in getting a turn. */
static void note_recovery(struct recording *recording)
{
    struct sink *sink = recording->sink;
    if (!recording->has_failed || !recording->capture->preserving)
        return;
    if (recording->failure) {
        recording->sent_then = counter_get(&sink->sent);
        /* Another stripe may have recovered meanwhile. */
        if (!sink->failed)
            sink_fail(sink, &recording->error);
    }
    if (recording->failure || counter_get(&sink->sent) == recording->sent_then)
        return;
    log_info("writing %s again; %" PRIu64 " packets were lost meanwhile", recording->output.path,
             count_lost(recording) - recording->lost_then);
    sink->failed = recording->has_failed = false;
}

void recording_look(struct recording *recording)
{
    if (counter_get(&recording->inherited_losses))
        recording->encoder.encoding.lost_before += atomic_exchange(&recording->inherited_losses, 0);
    if (recording->owes_header)
        begin_output(recording);
    recording->owes_header = false;
    if (!recording->housekeeping)
        return;
    if (recording->capture->preserving)
        check_for_meddling(recording);
    if (recording->capture->preserving && recording->failure)
        try_again(recording);
}

static void warn_of_times(struct recording *recording, const struct chunk *chunk)
{
    const char *path = recording->output.path;
    if (recording->warns_of_wrap && chunk->is_past_2106)
        log_warning("%s: pcap cannot hold times after the year 2106; they wrap around to 1970",
                    path);
    if (recording->warns_of_lost_digits && chunk->has_nanoseconds)
        log_warning("%s: the input's nanoseconds are cut to microseconds; --nano keeps them", path);
    recording->warns_of_wrap &= !chunk->is_past_2106;
    recording->warns_of_lost_digits &= !chunk->has_nanoseconds;
}

static bool limits_size(const struct recording *recording)
{
    return recording->capture->rotate_bytes && recording->housekeeping;
}

/* Whether all its packets surely go into the open file, just as they are. */
static bool takes_whole(const struct recording *recording, const struct chunk *chunk)
{
    const struct encoder *encoder = &recording->encoder;
    return !recording->failure && !recording->unopened_ns && encoder_takes_whole(encoder, chunk) &&
           (!recording->live || chunk->packets.last_ns < recording->due_ns) &&
           (!limits_size(recording) ||
            encoder_surely_fits(encoder, chunk, recording->capture->rotate_bytes));
}

/* Opens another file, if the one packet calls for that. */
static void rotate_for(struct recording *recording, const struct chunk *packet)
{
    const struct capture_settings *capture = recording->capture;
    struct encoder *encoder = &recording->encoder;
    if (packet->packets.first_ns >= recording->due_ns && recording->live &&
        time_for(recording, packet) >= recording->due_ns)
        begin_period(recording, time_for(recording, packet));
    if (recording->unopened_ns)
        next_output(recording, recording->unopened_ns, true);
    /* tcpdump lets a file pass its limit first. */
    if (limits_size(recording) && encoder->has_packets && !recording->failure &&
        (capture->preserving || capture->compressed
             ? !encoder_fits(encoder, packet, capture->rotate_bytes)
             : encoder_size(encoder) > capture->rotate_bytes))
        rotate_in_turn(recording, time_for(recording, packet), false);
}

static bool try_to_put(struct recording *recording, const struct chunk *chunk)
{
    if (recording->failure || !encoder_put(&recording->encoder, chunk)) {
        check_encoder(recording);
        return false;
    }
    warn_of_times(recording, chunk);
    return true;
}

static void put_packet(struct recording *recording, const struct chunk *packet)
{
    rotate_for(recording, packet);
    if (try_to_put(recording, packet))
        return;
    /* Another folder may take over at once. */
    if (capture_path_count(recording->capture) > 1 && !recording->retry_ns) {
        recording->retry_ns = 1;
        try_again(recording);
        if (try_to_put(recording, packet))
            return;
    }
    recording->encoder.encoding.lost_before += packet->lost_before;
    lose(recording, packet->packets);
}

uint64_t recording_put(struct recording *recording, struct chunk *chunk)
{
    if (succession_begin(&recording->succession) && !recording->failure) {
        discard(recording);
        next_output(recording, time_for(recording, chunk), false);
        succession_rotated(&recording->succession);
    }
    uint64_t count = chunk->packets.count;
    if (takes_whole(recording, chunk) && try_to_put(recording, chunk)) {
        chunk->packets.count = 0;
        return count;
    }
    struct chunk packet = chunk_take_first(chunk, &recording->encoder.encoding.layout);
    put_packet(recording, &packet);
    return 1;
}

void recording_push(struct recording *recording, bool all)
{
    if (!recording->failure && !recording->unopened_ns)
        (all ? encoder_flush : encoder_push)(&recording->encoder);
    check_encoder(recording);
    note_recovery(recording);
    if (!recording->housekeeping)
        return;
    housekeeping_note_size(recording->housekeeping, encoder_size(&recording->encoder));
    uint64_t now_ns = clock_read(CLOCK_REALTIME);
    if (recording->due_ns == NEVER || (recording->live && !all))
        return;
    uint64_t delay_ns = recording->live ? MIN(counter_get(&recording->sink->delay_ns), now_ns) : 0;
    /* The second is for a clock that has been set back. */
    if (now_ns - delay_ns >= recording->due_ns + (recording->live ? GRACE_NS : 0) ||
        now_ns + 2 * recording->capture->rotate_ns < recording->due_ns)
        begin_period(recording, now_ns - delay_ns);
}

void recording_end(struct recording *recording, bool was_wanted)
{
    finish_output(recording);
    note_recovery(recording);
    uint64_t lost = count_lost(recording);
    if (recording->has_failed && recording->capture->preserving && lost > recording->lost_then)
        log_warning("closing %s, which has not been written since it failed; %" PRIu64
                    " packets were lost meanwhile",
                    recording->output.path ? recording->output.path : recording->capture->path,
                    lost - recording->lost_then);
    if (!recording->encoder.whole_bytes || (!was_wanted && !recording->encoder.has_packets))
        discard(recording);
    close_output(recording);
    succession_leave(&recording->succession);
    recording->failure = ECANCELED;
    if (recording->housekeeping)
        housekeeping_note_end(recording->housekeeping);
}

static int check_kind(const struct recording *recording, struct error *error)
{
    const struct capture_settings *capture = recording->capture;
    const struct output *output = &recording->output;
    if (capture->format != FORMAT_TEXT && isatty(output->fd))
        return fail_usage(
            error, "will not write a capture to a terminal; redirect it, or name a file with -w");
    if (!output->is_file &&
        (capture_rotates(capture) || capture->post_rotate.count || capture->upload))
        return fail_usage(error, "%s is not an ordinary file, so it cannot be rotated",
                          output->path);
    return 0;
}

int recording_open(struct recording *recording, struct store *store, unsigned stripe,
                   struct output given, const atomic_bool *closing, struct error *error)
{
    const struct capture_settings *capture = recording->capture = store->capture;
    recording->sink = store->sink;
    struct output *output = &recording->output;
    uint64_t now_ns = recording->encoder.encoding.started_ns = clock_read(CLOCK_REALTIME);
    recording->warns_of_wrap = capture->format == FORMAT_PCAP;
    recording->warns_of_lost_digits = capture->format == FORMAT_PCAP && !recording->live &&
                                      !capture->nanoseconds && !capture->preserving &&
                                      !recording->encoder.encoding.supply.is_relayed;
    pthread_mutex_init(&recording->lock, NULL);
    series_init(&recording->series, store, stripe);
    *output = given;
    if ((given.fd < 0 &&
         ((!stripe && place_check_folders(capture, error)) ||
          series_open_next(&recording->series, (time_t)(now_ns / SECOND), true, output, error))) ||
        check_kind(recording, error) ||
        encoder_init(&recording->encoder, output, capture->compressed, closing, error) ||
        (output->is_file && !(recording->housekeeping = housekeeping_start(store, !stripe, error))))
        return -1;
    if (output->is_file && capture->preserving && !stripe)
        loss_log_open(recording->loss_log, capture, &recording->encoder.encoding.supply,
                      store->sink);
    plan_period(recording, now_ns);
    /* A failure here is reported like any later one, with the packets that it costs. A pipe may
     * block, so its header is left to the thread. */
    recording->owes_header = !output->is_file;
    if (output->is_file)
        begin_output(recording);
    return 0;
}

bool recording_clear(struct recording *recording)
{
    succession_leave(&recording->succession);
    close_output(recording);
    encoder_clear(&recording->encoder);
    series_clear(&recording->series);
    return housekeeping_free(recording->housekeeping);
}
