#include "capture/store/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doorbell.h"
#include "base/thread.h"
#include "capture/store/listing.h"
#include "capture/store/mend.h"
#include "capture/store/retention.h"

#define QUEUE_FILES 32
#define IDLE_NS (200 * MS)
#define COMMAND_LOOK_NS (5 * MS)
#define SWEEP_PAUSE_NS (50 * MS)
#define ORPHAN_PAUSE_NS (60 * SECOND)
#define PATIENCE_NS (3 * SECOND)

struct janitor {
    const struct capture_settings *capture;
    struct destination *destination;
    struct thread thread;
    struct doorbell doorbell;
    struct output queue[QUEUE_FILES];
    counter taken;
    counter closed;
    counter open_bytes;
    atomic_bool untidy; /* the files have changed since the last sweep */
    atomic_bool in_force;
    atomic_bool ending;
    atomic_bool hurried;
    atomic_bool ended;
    _Atomic(char *)
        awaited; /* a path, which the thread takes away once the command is done there */

    /* The thread's own. */
    struct post post;
    struct paths inherited; /* an earlier run's queue */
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

static void close_output(struct janitor *janitor, struct output *output)
{
    char *path = present_path(output);
    /* Some file systems have no such thing, and nothing to lose by it. */
    int cause = fsync(output->fd) && errno != EINVAL ? errno : 0;
    if (path)
        sync_folder_of(path);
    if (output->index && janitor->capture->post_rotate.count)
        output->index->header.flags |= INDEX_QUEUED;
    if (output->index && !cause)
        index_complete(output->index, output->fd);
    if (close(output->fd) && errno != EINTR && !cause)
        cause = errno;
    if (cause) {
        struct error error;
        errno = cause;
        fail_errno(&error, "the end of %s may not have reached the disk", output->path);
        (janitor->capture->preserving ? destination_complain
                                      : destination_fail)(janitor->destination, &error);
    }
    if (path)
        post_add(&janitor->post, path);
    index_free(output->index);
    free(output->path);
    free(path);
}

static void tidy(struct janitor *janitor, bool is_behind, bool is_last)
{
    struct retention *retention = &janitor->retention;
    uint64_t now_ns = clock_now();
    if (janitor->capture->preserving && now_ns >= janitor->orphans_ns) {
        listing_remove_orphans(janitor->capture);
        janitor->orphans_ns = now_ns + ORPHAN_PAUSE_NS;
    }
    if (!capture_expires(janitor->capture) || !janitor->in_force ||
        (is_behind && now_ns - janitor->swept_ns < SWEEP_PAUSE_NS))
        return;
    if (atomic_exchange(&janitor->untidy, false) || now_ns >= retention->due_ns ||
        counter_get(&janitor->open_bytes) > retention->due_bytes || is_last) {
        retention_sweep(retention, !janitor->ending);
        janitor->swept_ns = clock_now();
    }
}

/* The command of a reload that is refused must not get these. */
static void take_up_queue(struct janitor *janitor)
{
    if (!janitor->in_force)
        return;
    for (size_t i = 0; i < janitor->inherited.count; i++)
        post_add(&janitor->post, janitor->inherited.items[i]);
    paths_clear(&janitor->inherited);
}

static void answer_writer(struct janitor *janitor)
{
    char *path = janitor->awaited;
    if (!path || janitor_closed(janitor) < janitor_taken(janitor) || post_has(&janitor->post, path))
        return;
    janitor->awaited = NULL;
    free(path);
}

static void *run(void *argument)
{
    struct janitor *janitor = argument;
    for (bool is_last = false; !is_last;) {
        uint32_t ticket = doorbell_ticket(&janitor->doorbell);
        bool ending = janitor->ending;
        take_up_queue(janitor);
        uint64_t closed = counter_get(&janitor->closed);
        if (closed < counter_get(&janitor->taken)) {
            close_output(janitor, &janitor->queue[closed % QUEUE_FILES]);
            counter_add(&janitor->closed, 1);
            janitor->untidy = true;
        }
        /* At a stop there is no capture left to disturb, and little time. */
        if (post_advance(&janitor->post, ending ? POST_MOST : POST_USUAL))
            janitor->untidy = true;
        answer_writer(janitor);
        bool is_behind = janitor_closed(janitor) < janitor_taken(janitor);
        is_last = ending && !is_behind && (janitor->hurried || post_is_idle(&janitor->post));
        tidy(janitor, is_behind, is_last);
        if (!is_behind && !is_last)
            doorbell_wait(&janitor->doorbell, ticket, 0,
                          janitor->post.running_count ? COMMAND_LOOK_NS : IDLE_NS);
    }
    post_abandon(&janitor->post);
    paths_clear(&janitor->inherited);
    janitor->ended = true;
    return NULL;
}

struct janitor *janitor_start(const struct capture_settings *capture, const struct paths *spared,
                              struct destination *destination, struct error *error)
{
    struct janitor *janitor = allocate(sizeof *janitor);
    janitor->capture = capture;
    janitor->destination = destination;
    janitor->post.command = &capture->post_rotate;
    janitor->post.has_indexes = capture->preserving;
    janitor->retention =
        (struct retention){capture, spared, &janitor->post, .destination = destination};
    post_check(&capture->post_rotate);
    if (capture->preserving)
        mend_capture(capture, spared, &janitor->inherited);
    if (thread_start(&janitor->thread, "janitor", run, janitor, error) == 0)
        return janitor;
    paths_clear(&janitor->inherited);
    free(janitor);
    return NULL;
}

void janitor_take(struct janitor *janitor, struct output output)
{
    uint64_t taken = counter_get(&janitor->taken);
    while (taken - counter_get(&janitor->closed) == QUEUE_FILES)
        clock_sleep(MS);
    janitor->queue[taken % QUEUE_FILES] = output;
    counter_add(&janitor->taken, 1);
    doorbell_ring(&janitor->doorbell);
}

bool janitor_await(struct janitor *janitor, const char *path, const atomic_bool *closing)
{
    janitor->awaited = text_copy(path);
    doorbell_ring(&janitor->doorbell);
    while (janitor->awaited && !*closing)
        clock_sleep(MS);
    return !janitor->awaited;
}

void janitor_note_size(struct janitor *janitor, uint64_t size_bytes)
{
    counter_set(&janitor->open_bytes, size_bytes);
}

void janitor_note_new_file(struct janitor *janitor)
{
    janitor_note_size(janitor, 0);
    janitor->untidy = true;
    doorbell_ring(&janitor->doorbell);
}

void janitor_set_in_force(struct janitor *janitor, bool in_force)
{
    if (atomic_exchange(&janitor->in_force, in_force) != in_force)
        doorbell_ring(&janitor->doorbell);
}

void janitor_note_end(struct janitor *janitor)
{
    janitor->ending = true;
    doorbell_ring(&janitor->doorbell);
}

uint64_t janitor_taken(const struct janitor *janitor)
{
    return counter_get(&janitor->taken);
}

uint64_t janitor_closed(const struct janitor *janitor)
{
    return counter_get(&janitor->closed);
}

bool janitor_has_ended(const struct janitor *janitor)
{
    return janitor->ended;
}

bool janitor_free(struct janitor *janitor)
{
    if (!janitor)
        return true;
    janitor->hurried = true;
    janitor_note_end(janitor);
    for (uint64_t start_ns = clock_now(); !janitor->ended; clock_sleep(100 * US))
        if (clock_now() - start_ns > PATIENCE_NS)
            return false;
    thread_join(&janitor->thread);
    free(janitor->awaited);
    free(janitor);
    return true;
}
