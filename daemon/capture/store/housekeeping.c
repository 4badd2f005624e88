#include "capture/store/housekeeping.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doorbell.h"
#include "base/thread.h"
#include "capture/store/listing.h"
#include "capture/store/repair.h"
#include "capture/store/retention.h"

#define QUEUE_FILES 32
#define IDLE_NS (200 * MS)
#define COMMAND_LOOK_NS (5 * MS)
#define SWEEP_PAUSE_NS (50 * MS)
#define ORPHAN_PAUSE_NS (60 * SECOND)
#define PATIENCE_NS (3 * SECOND)

struct housekeeping {
    const struct capture_settings *capture;
    struct store *store;
    bool is_first;
    struct thread thread;
    struct doorbell doorbell;
    struct output queue[QUEUE_FILES];
    counter taken;
    counter closed;
    counter open_bytes;
    atomic_bool untidy; /* the files have changed since the last sweep */
    atomic_bool in_force;
    atomic_bool ending;
    atomic_bool draining;
    atomic_bool ended;
    _Atomic(char *)
        awaited; /* a path, which the thread takes away once the command is done there */

    /* The thread's own. */
    struct post_rotate post_rotate;
    struct retention retention;
    uint64_t swept_ns;
    uint64_t orphans_ns;
};

static void sync_folder_of(const char *path)
{
    char *folder = file_folder_of(path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    free(folder);
}

/* It may have been moved aside since it was opened. NULL if it is gone. */
static char *present_path(const struct output *output)
{
    if (file_is_open_as(output->path, output->fd))
        return text_copy(output->path);
    char *link = text_format("/proc/self/fd/%d", output->fd);
    char *path = realpath(link, NULL);
    free(link);
    return path;
}

static void close_output(struct housekeeping *housekeeping, struct output *output)
{
    char *path = present_path(output);
    /* Some file systems have no such thing, and nothing to lose by it. */
    int cause = fsync(output->fd) && errno != EINVAL ? errno : 0;
    if (path)
        sync_folder_of(path);
    if (output->index && !cause)
        index_complete(output->index, output->fd);
    if (close(output->fd) && errno != EINTR && !cause)
        cause = errno;
    if (cause) {
        struct error error;
        errno = cause;
        fail_errno(&error, "the end of %s may not have reached the disk", output->path);
        (housekeeping->capture->preserving ? sink_complain : sink_fail)(housekeeping->store->sink,
                                                                        &error);
    }
    if (path)
        post_rotate_add(&housekeeping->post_rotate, path);
    index_free(output->index);
    free(output->path);
    free(path);
}

/* Another stripe that is at it may be stuck on its disk, so this one tries again later. */
static void sweep(struct housekeeping *housekeeping, bool is_last)
{
    pthread_mutex_t *lock = &housekeeping->store->retention_lock;
    uint64_t deadline_ns = clock_now() + (is_last ? SECOND : 0);
    for (; pthread_mutex_trylock(lock); clock_sleep(MS)) {
        if (clock_now() >= deadline_ns) {
            housekeeping->untidy = true;
            return;
        }
    }
    retention_sweep(&housekeeping->retention, !housekeeping->ending);
    doorbell_ring(&housekeeping->store->closings);
    pthread_mutex_unlock(lock);
    housekeeping->swept_ns = clock_now();
}

static void tidy(struct housekeeping *housekeeping, bool is_behind, bool is_last)
{
    struct retention *retention = &housekeeping->retention;
    uint64_t now_ns = clock_now();
    if (housekeeping->capture->preserving && now_ns >= housekeeping->orphans_ns) {
        listing_remove_orphans(housekeeping->capture);
        housekeeping->orphans_ns = now_ns + ORPHAN_PAUSE_NS;
    }
    if (!capture_expires(housekeeping->capture) || !housekeeping->in_force ||
        (is_behind && now_ns - housekeeping->swept_ns < SWEEP_PAUSE_NS))
        return;
    if (atomic_exchange(&housekeeping->untidy, false) || now_ns >= retention->due_ns ||
        counter_get(&housekeeping->open_bytes) > retention->due_bytes || is_last)
        sweep(housekeeping, is_last);
}

/* The command of a reload that is refused must not get these. */
static void take_up_queue(struct housekeeping *housekeeping)
{
    struct store *store = housekeeping->store;
    if (!housekeeping->in_force || !housekeeping->is_first)
        return;
    pthread_mutex_lock(&store->queue_lock);
    for (size_t i = 0; i < store->queued.count; i++)
        post_rotate_add(&housekeeping->post_rotate, store->queued.items[i]);
    paths_clear(&store->queued);
    pthread_mutex_unlock(&store->queue_lock);
}

void housekeeping_queue(struct store *store, const char *path)
{
    pthread_mutex_lock(&store->queue_lock);
    paths_append(&store->queued, path);
    pthread_mutex_unlock(&store->queue_lock);
}

static void answer_writer(struct housekeeping *housekeeping)
{
    char *path = housekeeping->awaited;
    if (!path || housekeeping_closed(housekeeping) < housekeeping_taken(housekeeping) ||
        post_rotate_has(&housekeeping->post_rotate, path))
        return;
    housekeeping->awaited = NULL;
    free(path);
}

static void note_change(struct housekeeping *housekeeping)
{
    housekeeping->untidy = true;
    doorbell_ring(&housekeeping->store->closings);
}

static void *run(void *argument)
{
    struct housekeeping *housekeeping = argument;
    for (bool is_last = false; !is_last;) {
        uint32_t ticket = doorbell_ticket(&housekeeping->doorbell);
        bool ending = housekeeping->ending;
        take_up_queue(housekeeping);
        uint64_t closed = counter_get(&housekeeping->closed);
        if (closed < counter_get(&housekeeping->taken)) {
            close_output(housekeeping, &housekeeping->queue[closed % QUEUE_FILES]);
            counter_add(&housekeeping->closed, 1);
            note_change(housekeeping);
        }
        /* At a stop there is no capture left to disturb, and little time. */
        if (post_rotate_advance(&housekeeping->post_rotate,
                                ending ? POST_ROTATE_MOST : POST_ROTATE_USUAL))
            note_change(housekeeping);
        answer_writer(housekeeping);
        bool is_behind = housekeeping_closed(housekeeping) < housekeeping_taken(housekeeping);
        is_last = ending && !is_behind &&
                  (housekeeping->draining || post_rotate_is_idle(&housekeeping->post_rotate));
        tidy(housekeeping, is_behind, is_last);
        if (!is_behind && !is_last)
            doorbell_wait(&housekeeping->doorbell, ticket, 0,
                          housekeeping->post_rotate.running_count ? COMMAND_LOOK_NS : IDLE_NS);
    }
    post_rotate_abandon(&housekeeping->post_rotate);
    housekeeping->ended = true;
    return NULL;
}

struct housekeeping *housekeeping_start(struct store *store, bool is_first, struct error *error)
{
    const struct capture_settings *capture = store->capture;
    struct housekeeping *housekeeping = allocate(sizeof *housekeeping);
    housekeeping->capture = capture;
    housekeeping->store = store;
    housekeeping->is_first = is_first;
    housekeeping->post_rotate.command = &capture->post_rotate;
    housekeeping->post_rotate.has_indexes = capture->preserving;
    housekeeping->retention = (struct retention){capture, store->spared, &housekeeping->post_rotate,
                                                 store->sink, .guard = &store->retention_guard};
    housekeeping->orphans_ns = is_first ? 0 : UINT64_MAX;
    if (is_first)
        post_rotate_check(&capture->post_rotate);
    if (is_first && capture->preserving)
        repair_capture(capture, store->spared, &store->queued);
    if (thread_start(&housekeeping->thread, "housekeeping", run, housekeeping, error) == 0)
        return housekeeping;
    free(housekeeping);
    return NULL;
}

void housekeeping_take(struct housekeeping *housekeeping, struct output output)
{
    uint64_t taken = counter_get(&housekeeping->taken);
    while (taken - counter_get(&housekeeping->closed) == QUEUE_FILES)
        clock_sleep(MS);
    housekeeping->queue[taken % QUEUE_FILES] = output;
    counter_add(&housekeeping->taken, 1);
    doorbell_ring(&housekeeping->doorbell);
}

bool housekeeping_await(struct housekeeping *housekeeping, const char *path,
                        const atomic_bool *closing)
{
    housekeeping->awaited = text_copy(path);
    doorbell_ring(&housekeeping->doorbell);
    while (housekeeping->awaited && !*closing)
        clock_sleep(MS);
    return !housekeeping->awaited;
}

void housekeeping_note_size(struct housekeeping *housekeeping, uint64_t size_bytes)
{
    counter_set(&housekeeping->open_bytes, size_bytes);
}

void housekeeping_note_new_file(struct housekeeping *housekeeping)
{
    housekeeping_note_size(housekeeping, 0);
    housekeeping->untidy = true;
    doorbell_ring(&housekeeping->doorbell);
}

void housekeeping_set_in_force(struct housekeeping *housekeeping, bool in_force)
{
    if (atomic_exchange(&housekeeping->in_force, in_force) != in_force)
        doorbell_ring(&housekeeping->doorbell);
}

void housekeeping_note_end(struct housekeeping *housekeeping)
{
    housekeeping->ending = true;
    doorbell_ring(&housekeeping->doorbell);
}

uint64_t housekeeping_taken(const struct housekeeping *housekeeping)
{
    return counter_get(&housekeeping->taken);
}

uint64_t housekeeping_closed(const struct housekeeping *housekeeping)
{
    return counter_get(&housekeeping->closed);
}

bool housekeeping_has_ended(const struct housekeeping *housekeeping)
{
    return housekeeping->ended;
}

bool housekeeping_free(struct housekeeping *housekeeping)
{
    if (!housekeeping)
        return true;
    housekeeping->draining = true;
    housekeeping_note_end(housekeeping);
    for (uint64_t start_ns = clock_now(); !housekeeping->ended; clock_sleep(100 * US))
        if (clock_now() - start_ns > PATIENCE_NS)
            return false;
    thread_join(&housekeeping->thread);
    free(housekeeping->awaited);
    free(housekeeping);
    return true;
}
