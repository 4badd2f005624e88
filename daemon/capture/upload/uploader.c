#include "capture/upload/uploader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/credentials.h"
#include "base/log.h"
#include "base/thread.h"
#include "capture/index/index.h"
#include "capture/store/ownership.h"
#include "capture/upload/leftovers.h"
#include "capture/upload/path_record.h"
#include "capture/upload/upload.h"
#include "s3/parallel.h"

#define THREADS 4
#define NICENESS 19
/* People change the folder too, and a listing may miss a file while it is repacked. */
#define LOOK_AGAIN_NS (30 * SECOND)
#define COUNT_PAUSE_NS (500 * MS)
#define RETRY_LEAST_NS (250 * MS)
#define RETRY_MOST_NS (30 * SECOND)
#define FAREWELL_NS (4 * SECOND)
#define PATIENCE_NS (2 * SECOND)
/* With no index, nothing else shows that the command has had its turn. */
#define UNINDEXED_WAIT_NS (60 * SECOND)
/* A loss that goes on is one period, which grows. */
#define LOSS_PAUSE_NS (5 * SECOND)

struct uploader {
    struct store *store;
    const struct capture_settings *capture;
    struct s3 s3;
    struct thread thread;
    bool is_live;
    atomic_bool in_force;
    atomic_bool was_in_force;
    atomic_bool ending;
    atomic_bool ended;
    _Atomic uint64_t deadline_ns;
    pthread_mutex_t lock;
    char *problem; /* under the lock */
    bool has_heir;

    /* The thread's own, which its helpers read. */
    struct held_paths held;
    bool has_told_of_record;
    bool has_told_of_foreign;
    struct leftovers leftovers;
    struct listing listing;
    size_t ready_count;
    struct listed **ready;
    size_t first; /* of those; it moves on, so that no file that always fails holds up the rest */
    atomic_uint failures;  /* in this round */
    bool is_last;          /* likewise */
    uint64_t done_through; /* the files up to this number need no look until then */
    uint64_t look_ns;
    struct paths backlog; /* once it is the last */
    uint64_t counted_ns;
    uint32_t counted_ticket;
    struct losses told;
    uint64_t told_ns;
};

static bool is_cancelled(void *context)
{
    const struct uploader *uploader = context;
    return clock_now() >= uploader->deadline_ns;
}

enum state {
    STATE_DONE,
    STATE_FOREIGN,
    STATE_OPEN,
    STATE_BUSY, /* the command comes first */
    STATE_READY,
};

static enum state state_of(const struct uploader *uploader, const struct listed *file)
{
    if (!file->is_certain || file->is_copy || paths_have_file(uploader->store->spared, file->path))
        return STATE_DONE;
    if (file_is_locked(file->path))
        return STATE_OPEN;
    uint32_t flags = ownership_read(file);
    if (flags & INDEX_UPLOADED)
        return STATE_DONE;
    if (ownership_forbids_upload(uploader->capture->name, flags))
        return STATE_FOREIGN;
    if ((flags & INDEX_OPEN) || !file->size_bytes)
        return STATE_OPEN;
    if (!uploader->capture->post_rotate.count)
        return STATE_READY;
    char *original = listing_original(file);
    bool is_busy = (flags & INDEX_QUEUED) || index_is_locked(original) ||
                   (!file->index_bytes &&
                    clock_read(CLOCK_REALTIME) - listing_changed_ns(file) < UNINDEXED_WAIT_NS);
    free(original);
    return is_busy ? STATE_BUSY : STATE_READY;
}

static void tell_of_foreign(struct uploader *uploader, const struct listed *file)
{
    if (!uploader->has_told_of_foreign)
        log_warning("capture \"%s\" does not upload files that a capture with no upload wrote at "
                    "its path, such as %s; to upload one, delete its index",
                    uploader->capture->name, file->path);
    uploader->has_told_of_foreign = true;
}

/* Sets the backlog. `ready` may be NULL, or have room for all. Returns how many are ready. */
static size_t survey(struct uploader *uploader, const struct listing *listing,
                     struct listed **ready)
{
    uint64_t files = 0;
    uint64_t bytes = 0;
    size_t ready_count = 0;
    bool is_unbroken = true;
    paths_clear(&uploader->backlog);
    for (struct listed *file = listing->files; file < listing->files + listing->count; file++) {
        bool is_heirs = uploader->is_last && !uploader->in_force &&
                        file->sequence > counter_get(&uploader->store->latest_number);
        if ((file->sequence && file->sequence <= uploader->done_through) || is_heirs)
            continue;
        enum state state = state_of(uploader, file);
        if (state == STATE_FOREIGN)
            tell_of_foreign(uploader, file);
        is_unbroken &= state <= STATE_FOREIGN && !file->is_copy;
        if (is_unbroken)
            uploader->done_through = MAX(uploader->done_through, file->sequence);
        files += state >= STATE_BUSY;
        bytes += state >= STATE_BUSY ? file->size_bytes : 0;
        if (state >= STATE_BUSY && uploader->is_last)
            paths_append(&uploader->backlog, file->path);
        if (state == STATE_READY && ready)
            ready[ready_count++] = file;
    }
    counter *counts = uploader->store->sink->uploads;
    counter_set(&counts[UPLOAD_BACKLOG_FILES], files);
    counter_set(&counts[UPLOAD_BACKLOG_BYTES], bytes);
    uploader->counted_ns = clock_now();
    return ready_count;
}

/* Without the record it still uploads, which is what frees a full disk. */
static void record_paths(struct uploader *uploader)
{
    struct error error;
    bool has_failed = path_records_hold(&uploader->held, uploader->capture, &error);
    if (has_failed && !uploader->has_told_of_record)
        log_warning("%s; until it can be, keep the path of capture \"%s\" as it is", error.text,
                    uploader->capture->name);
    uploader->has_told_of_record = has_failed;
}

static void recount(struct uploader *uploader)
{
    struct listing listing;
    uploader->counted_ticket = doorbell_ticket(&uploader->store->closings);
    if (uploader->in_force)
        record_paths(uploader);
    listing_make(&listing, uploader->capture, &(struct error){0});
    leftovers_list(&uploader->leftovers, &listing);
    survey(uploader, &listing, NULL);
    listing_clear(&listing);
}

static void tick(void *context)
{
    struct uploader *uploader = context;
    if (clock_now() - uploader->counted_ns >= COUNT_PAUSE_NS &&
        uploader->counted_ticket != doorbell_ticket(&uploader->store->closings))
        recount(uploader);
}

/* It takes over the text, which is NULL once all is well. */
static void set_problem(struct uploader *uploader, char *text)
{
    pthread_mutex_lock(&uploader->lock);
    if (text && !uploader->problem)
        log_warning("%s; it will be tried again", text);
    else if (!text && uploader->problem)
        log_info("capture \"%s\" is being uploaded again", uploader->capture->name);
    free(uploader->problem);
    uploader->problem = text;
    pthread_mutex_unlock(&uploader->lock);
}

static void note_failure(struct uploader *uploader, const char *what, const struct error *error)
{
    uploader->failures++;
    if (is_cancelled(uploader))
        return;
    atomic_fetch_add(&uploader->store->sink->uploads[UPLOAD_FAILURES], 1);
    set_problem(uploader, text_format("cannot upload %s to %s: %s", what, uploader->capture->upload,
                                      error->text));
}

static bool goes_on(struct uploader *uploader)
{
    return uploader->failures < THREADS && !is_cancelled(uploader) &&
           (uploader->is_last || (uploader->in_force && !uploader->ending));
}

static bool upload_next(void *context, struct s3_client *client, size_t number)
{
    struct uploader *uploader = context;
    const char *path = uploader->ready[(uploader->first + number) % uploader->ready_count]->path;
    struct error error;
    /* For this thread only. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    int result = upload_file(client, uploader->capture->sensor, path, &error);
    if (result < 0)
        note_failure(uploader, path, &error);
    atomic_fetch_add(&uploader->store->sink->uploads[UPLOAD_FILES], result > 0);
    doorbell_ring(&uploader->store->closings);
    return goes_on(uploader);
}

static bool is_told(const struct losses *told, const struct loss_period *period)
{
    bool is = strcmp(period->cause, LOSS_RETENTION) == 0;
    for (const struct loss_period *each = told->periods; each < told->periods + told->count; each++)
        is |= each->first_ns == period->first_ns && each->last_ns == period->last_ns &&
              each->count == period->count && strcmp(each->cause, period->cause) == 0;
    return is;
}

static void upload_losses(struct uploader *uploader)
{
    struct losses losses = uploader->leftovers.losses;
    struct s3_client *client = NULL;
    struct error error;
    int result = 0;
    losses_load(&losses, uploader->capture, &error);
    for (size_t i = 0; i < losses.count && result == 0; i++) {
        if (is_told(&uploader->told, &losses.periods[i]))
            continue;
        client = client ? client : s3_client_new(&uploader->s3);
        result = upload_loss(client, uploader->capture->sensor, &losses.periods[i], &error);
    }
    if (result) {
        note_failure(uploader, "the record of losses", &error);
    } else {
        uploader->told = losses;
        leftovers_forget_drained(&uploader->leftovers);
    }
    if (client) {
        uploader->told_ns = result ? 0 : clock_now();
        s3_client_free(client);
    }
}

/* Returns whether nothing failed. */
static bool run_round(struct uploader *uploader)
{
    struct error error;
    uploader->failures = uploader->s3.unanswered = 0;
    if (uploader->is_last || clock_now() >= uploader->look_ns) {
        uploader->done_through = 0;
        uploader->look_ns = clock_now() + LOOK_AGAIN_NS;
    }
    record_paths(uploader);
    if (listing_make(&uploader->listing, uploader->capture, &error))
        note_failure(uploader, "some files", &error);
    leftovers_list(&uploader->leftovers, &uploader->listing);
    uploader->ready = must(calloc(uploader->listing.count + 1, sizeof(struct listed *)));
    uploader->ready_count = survey(uploader, &uploader->listing, uploader->ready);
    if (uploader->is_last || !uploader->told_ns || clock_now() - uploader->told_ns >= LOSS_PAUSE_NS)
        upload_losses(uploader);
    s3_run_tasks(&(struct s3_tasks){&uploader->s3, uploader->ready_count, THREADS, upload_next,
                                    tick, uploader});
    uploader->first = uploader->failures ? uploader->first + THREADS : 0;
    if (!uploader->failures)
        set_problem(uploader, NULL);
    free(uploader->ready);
    listing_clear(&uploader->listing);
    return !uploader->failures;
}

/* Sensors that lost the store together do not come back to it together. */
static void back_off(struct uploader *uploader, uint64_t pause_ns)
{
    uint64_t end_ns =
        clock_now() + pause_ns / 2 + arc4random_uniform((uint32_t)(pause_ns / 2 / US)) * US;
    while (clock_now() < end_ns && !uploader->ending) {
        tick(uploader);
        clock_sleep(20 * MS);
    }
}

static void say_farewell(struct uploader *uploader)
{
    uploader->is_last = true;
    run_round(uploader);
    recount(uploader);
}

static void *run(void *argument)
{
    struct uploader *uploader = argument;
    struct doorbell *closings = &uploader->store->closings;
    for (uint64_t pause_ns = 0; !uploader->ending;) {
        uint32_t ticket = doorbell_ticket(closings);
        if (uploader->in_force && !run_round(uploader)) {
            back_off(uploader, pause_ns = MIN(MAX(2 * pause_ns, RETRY_LEAST_NS), RETRY_MOST_NS));
        } else if (!uploader->ending) {
            pause_ns = 0;
            doorbell_wait(closings, ticket, 0,
                          clock_now() - uploader->told_ns < LOSS_PAUSE_NS ? LOSS_PAUSE_NS
                                                                          : LOOK_AGAIN_NS);
        }
    }
    if (uploader->was_in_force)
        say_farewell(uploader);
    path_records_release(&uploader->held);
    uploader->ended = true;
    return NULL;
}

struct uploader *uploader_start(struct store *store, bool is_live, struct error *error)
{
    struct uploader *uploader = allocate(sizeof *uploader);
    uploader->store = store;
    uploader->capture = store->capture;
    uploader->is_live = is_live;
    uploader->deadline_ns = UINT64_MAX;
    uploader->s3.is_cancelled = is_cancelled;
    uploader->s3.context = uploader;
    pthread_mutex_init(&uploader->lock, NULL);
    uploader->leftovers.store = store;
    credentials_claim();
    if (bucket_parse(store->capture->upload, &uploader->s3.place, error) == 0 &&
        s3_check(error) == 0 && path_records_prepare(error) == 0 &&
        thread_start(&uploader->thread, "uploader", run, uploader, error) == 0)
        return uploader;
    free(uploader);
    return NULL;
}

void uploader_set_in_force(struct uploader *uploader, bool in_force)
{
    uploader->was_in_force |= in_force;
    if (atomic_exchange(&uploader->in_force, in_force) != in_force)
        doorbell_ring(&uploader->store->closings);
}

bool uploader_wind_down(struct uploader *uploader)
{
    if (!atomic_exchange(&uploader->ending, true)) {
        uploader->deadline_ns = uploader->is_live ? clock_now() + FAREWELL_NS : UINT64_MAX;
        doorbell_ring(&uploader->store->closings);
    }
    return uploader->ended;
}

char *uploader_problem(struct uploader *uploader)
{
    pthread_mutex_lock(&uploader->lock);
    char *text = uploader->in_force ? text_copy(uploader->problem) : NULL;
    pthread_mutex_unlock(&uploader->lock);
    return text;
}

bool uploader_stop(struct uploader *uploader)
{
    if (!uploader)
        return true;
    uploader_wind_down(uploader);
    uploader->deadline_ns = 0;
    return thread_join_within(&uploader->thread, PATIENCE_NS);
}

void uploader_inherit(struct uploader *uploader, struct uploader *earlier)
{
    earlier->has_heir = !uploader->ending;
    doorbell_ring(&uploader->store->closings);
}

static void warn_of_backlog(const struct uploader *uploader)
{
    size_t count = uploader->has_heir ? 0 : uploader->backlog.count;
    if (count && uploader->in_force)
        log_warning(
            "%zu files of capture \"%s\" have not been uploaded; the next start will see to it",
            count, uploader->capture->name);
    else if (count)
        leftovers_warn(uploader->capture->name, count, uploader->backlog.items[count - 1]);
}

void uploader_free(struct uploader *uploader)
{
    if (!uploader)
        return;
    warn_of_backlog(uploader);
    paths_clear(&uploader->backlog);
    leftovers_clear(&uploader->leftovers);
    free(uploader->problem);
    free(uploader);
}
