#include "capture/store/post_rotate.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/subprocess.h"
#include "capture/index/index.h"
#include "config/pattern.h"

#define NEXT_START "; the next start will see to it"
#define NICENESS 19

void post_rotate_check(const struct paths *command)
{
    const char *program = command->count ? command->items[0] : NULL;
    if (program && !subprocess_can_find(program))
        log_warning("the post-rotation command \"%s\" is not a program that can be run", program);
}

void post_rotate_add(struct post_rotate *post_rotate, const char *path)
{
    if (post_rotate->command->count)
        paths_append(&post_rotate->waiting, path);
}

void post_rotate_undo(const char *path)
{
    if (!(index_flags(path) & INDEX_STARTED) || access(path, F_OK))
        return;
    for (const char *const *ending = pattern_repackings; *ending; ending++) {
        char *repacked = text_format("%s%s", path, *ending);
        if (unlink(repacked) == 0)
            log_info("removed %s, which an interrupted command had begun to make", repacked);
        free(repacked);
    }
}

void post_rotate_describe_repacked(const char *path)
{
    struct index *old = index_open(path, false);
    for (const char *const *ending = pattern_repackings; old && *ending; ending++) {
        char *repacked = text_format("%s%s", path, *ending);
        int fd = open(repacked, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        struct index *index =
            fd < 0 ? NULL
                   : index_create(repacked, fd, old->header.flags & (INDEX_UPLOADED | INDEX_OWNER));
        if (index) {
            index_cover(index, old->header.first_ns, old->header.last_ns);
            index_complete(index, fd);
        }
        if (fd >= 0)
            close(fd);
        index_free(index);
        free(repacked);
    }
    index_free(old);
}

static void hand_on_index(const char *path)
{
    post_rotate_describe_repacked(path);
    char *stale = index_path(path);
    unlink(stale);
    free(stale);
}

/* If the command has changed the file, the times in the index no longer hold. */
static void set_flags(const char *path, uint32_t flags)
{
    struct index *index = index_open(path, true);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (index && !index_is_current(index, fd, (uint64_t)lseek(fd, 0, SEEK_END)))
        index_cover(index, 0, UINT64_MAX);
    if (index)
        index_set_flags(index, (index->header.flags & (INDEX_OPEN | INDEX_OWNER)) | flags);
    if (fd >= 0)
        close(fd);
    index_free(index);
}

/* Returns whether it is running, and has taken over the lock. */
static bool run_on(struct post_rotate *post_rotate, const char *path, int lock_fd)
{
    const struct paths *command = post_rotate->command;
    if (access(path, F_OK)) {
        /* Retention takes the index too, and tells of that itself. */
        if (index_flags(path) & INDEX_STARTED)
            hand_on_index(path);
        else if (lock_fd >= 0 || !post_rotate->has_indexes)
            log_warning("%s was deleted before %s could be run on it", path, command->items[0]);
        return false;
    }
    if (lock_fd >= 0) {
        post_rotate_undo(path);
        set_flags(path, INDEX_QUEUED | INDEX_STARTED);
    }
    /* A name must not pass for an option. */
    char *argument = text_format("%s%s", *path == '-' ? "./" : "", path);
    char **words = allocate((command->count + 2) * sizeof *words);
    memcpy(words, command->items, command->count * sizeof *words);
    words[command->count] = argument;
    pid_t pid;
    /* It inherits the lock, so that a later daemon can tell whether it is still running. */
    int refusal = subprocess_start(words, (int[]){-1, STDERR_FILENO, STDERR_FILENO, lock_fd}, &pid);
    free(words);
    free(argument);
    if (refusal) {
        log_warning("cannot run %s on %s: %s", command->items[0], path, strerror(refusal));
        if (lock_fd >= 0)
            set_flags(path, 0);
        return false;
    }
    setpriority(PRIO_PROCESS, (id_t)pid, NICENESS);
    post_rotate->running[post_rotate->running_count++] =
        (struct post_rotate_job){pid, lock_fd, text_copy(path)};
    return true;
}

/* A command from before a restart may still have the file, and so may the writer from before a
 * reload. */
static void start(struct post_rotate *post_rotate, const char *path)
{
    struct index *index = post_rotate->has_indexes ? index_open(path, false) : NULL;
    if (index && flock(index->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        paths_append(&post_rotate->postponed, path);
    else if (!index)
        run_on(post_rotate, path, -1);
    else if (index_flags(path) & (INDEX_QUEUED | INDEX_OPEN) &&
             run_on(post_rotate, path, index->fd))
        index->fd = -1;
    index_free(index);
}

/* As at a shutdown, which may reach the command before the daemon. */
static bool was_interrupted(int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return number == SIGTERM || number == SIGKILL || number == SIGHUP || number == SIGINT;
}

static void conclude(const struct post_rotate *post_rotate, struct post_rotate_job job, int status)
{
    const char *program = post_rotate->command->items[0];
    bool is_there = access(job.path, F_OK) == 0;
    bool stays_queued = is_there && job.lock_fd >= 0 && was_interrupted(status);
    if (WIFSIGNALED(status))
        log_warning("%s failed on %s: %s%s", program, job.path, strsignal(WTERMSIG(status)),
                    stays_queued ? NEXT_START : "");
    else if (WEXITSTATUS(status))
        log_warning("%s failed on %s: exit status %d", program, job.path, WEXITSTATUS(status));
    if (!is_there)
        hand_on_index(job.path);
    else if (job.lock_fd >= 0 && !stays_queued)
        set_flags(job.path, 0);
    /* Its children may still have the descriptor. */
    if (job.lock_fd >= 0) {
        flock(job.lock_fd, LOCK_UN);
        close(job.lock_fd);
    }
    free(job.path);
}

bool post_rotate_advance(struct post_rotate *post_rotate, size_t width)
{
    bool ended = false;
    for (size_t i = post_rotate->running_count; i--;) {
        int status = 0;
        if (waitpid(post_rotate->running[i].pid, &status, WNOHANG) == 0)
            continue;
        conclude(post_rotate, post_rotate->running[i], status);
        post_rotate->running[i] = post_rotate->running[--post_rotate->running_count];
        ended = true;
    }
    while (post_rotate->started < post_rotate->waiting.count && post_rotate->running_count < width)
        start(post_rotate, post_rotate->waiting.items[post_rotate->started++]);
    if (post_rotate->started == post_rotate->waiting.count) {
        paths_clear(&post_rotate->waiting);
        post_rotate->waiting = post_rotate->postponed;
        post_rotate->postponed = (struct paths){0};
        post_rotate->started = 0;
    }
    return ended;
}

bool post_rotate_is_working_on(const struct post_rotate *post_rotate, const char *path)
{
    /* What it makes of the file usually has a longer name. */
    const char *name = basename(path);
    for (size_t i = 0; i < post_rotate->running_count; i++) {
        const char *given = basename(post_rotate->running[i].path);
        if (strncmp(name, given, strlen(given)) == 0)
            return true;
    }
    return false;
}

bool post_rotate_has(const struct post_rotate *post_rotate, const char *path)
{
    bool has = false;
    for (size_t i = 0; i < post_rotate->running_count; i++)
        has |= strcmp(post_rotate->running[i].path, path) == 0;
    for (size_t i = post_rotate->started; i < post_rotate->waiting.count; i++)
        has |= strcmp(post_rotate->waiting.items[i], path) == 0;
    return has;
}

void post_rotate_abandon(struct post_rotate *post_rotate)
{
    const char *outlook = post_rotate->has_indexes ? NEXT_START : "";
    while (post_rotate->running_count) {
        struct post_rotate_job job = post_rotate->running[--post_rotate->running_count];
        log_warning("%s has not finished with %s, and is left running%s",
                    post_rotate->command->items[0], job.path, outlook);
        if (job.lock_fd >= 0)
            close(job.lock_fd);
        free(job.path);
    }
    for (; post_rotate->started < post_rotate->waiting.count; post_rotate->started++)
        log_warning("%s has not been run on %s%s", post_rotate->command->items[0],
                    post_rotate->waiting.items[post_rotate->started], outlook);
    paths_clear(&post_rotate->waiting);
    paths_clear(&post_rotate->postponed);
}
