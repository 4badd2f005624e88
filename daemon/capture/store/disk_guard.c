#include "capture/store/disk_guard.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

/* A stripe that saves losses writes nothing meanwhile. Deleting a large file takes its time. */
#define SAVE_PATIENCE_NS (500 * MS)
#define REMOVE_PATIENCE_NS SECOND

/* It has copies of all that it needs, since it may outlive the capture. */
struct disk_job {
    atomic_uint users;
    struct capture_settings capture;
    struct listed file; /* to remove, if it has a path; and either way the folder */
    struct losses losses;
    int result;
    int cause;
    struct error error;
};

static void release(struct disk_job *job)
{
    if (!job || --job->users)
        return;
    capture_clear(&job->capture);
    free(job->file.path);
    free(job);
}

static void perform(struct disk_job *job)
{
    if (job->file.path)
        job->result = listing_remove(&job->capture, &job->file, &job->error);
    else
        job->result = losses_save(&job->losses, &job->capture, job->file.folder) ? 0 : -1;
    job->cause = errno;
}

static void *work(void *job)
{
    perform(job);
    release(job);
    return NULL;
}

static struct disk_job *new_job(const struct capture_settings *capture, size_t folder)
{
    struct disk_job *job = allocate(sizeof *job);
    job->users = 2;
    job->capture = capture_copy(capture);
    job->file.folder = folder;
    return job;
}

/* Takes over the job. Returns its result, with errno, or 1 if it has stalled. */
static int run(struct disk_guard *guard, struct disk_job *job, uint64_t patience_ns,
               struct error *error)
{
    struct thread thread;
    if (job->capture.stripes <= 1 || thread_start(&thread, "disk job", work, job, error)) {
        perform(job);
        job->users = 1;
    } else if (!thread_join_within(&thread, patience_ns)) {
        guard->stalled[job->file.folder] = job;
        errno = ETIMEDOUT;
        return 1;
    }
    int result = job->result;
    int cause = job->cause;
    *error = job->error;
    release(job);
    errno = cause;
    return result;
}

void disk_guard_clear(struct disk_guard *guard)
{
    for (size_t folder = 0; folder < MAX_FOLDERS; folder++)
        release(guard->stalled[folder]);
}

bool disk_guard_is_stalled(struct disk_guard *guard, size_t folder)
{
    if (guard->stalled[folder] && guard->stalled[folder]->users == 1) {
        release(guard->stalled[folder]);
        guard->stalled[folder] = NULL;
    }
    return guard->stalled[folder] != NULL;
}

int disk_guard_remove(struct disk_guard *guard, const struct capture_settings *capture,
                      const struct listed *file, struct error *error)
{
    if (disk_guard_is_stalled(guard, file->folder))
        return 0;
    struct disk_job *job = new_job(capture, file->folder);
    job->file.path = text_copy(file->path);
    return run(guard, job, REMOVE_PATIENCE_NS, error) < 0 ? -1 : 0;
}

bool disk_guard_save_losses(struct disk_guard *guard, const struct capture_settings *capture,
                            const struct losses *fresh)
{
    struct error ignored;
    errno = ETIMEDOUT;
    for (size_t folder = 0; folder < capture_path_count(capture); folder++) {
        if (disk_guard_is_stalled(guard, folder))
            continue;
        struct disk_job *job = new_job(capture, folder);
        job->losses = *fresh;
        if (run(guard, job, SAVE_PATIENCE_NS, &ignored) == 0)
            return true;
    }
    return false;
}
