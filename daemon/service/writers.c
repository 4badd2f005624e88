#include "service/writers.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"

#define LOOK_NS (50 * MS)
#define FOLDER_EVENTS                                                                              \
    (IN_CREATE | IN_OPEN | IN_MODIFY | IN_CLOSE | IN_MOVE | IN_DELETE | IN_EXCL_UNLINK)

enum lease {
    LEASE_GRANTED,
    LEASE_REFUSED,
    LEASE_UNAVAILABLE,
};

struct followed {
    char *path;
    int folder; /* its watch, or -1 */
    char name[NAME_MAX + 1];
    struct activity {
        unsigned opens;
        bool is_modified; /* while it was open, and no writer has closed it since */
        bool is_renamed;
    } activity;
};

static enum lease try_lease(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return LEASE_UNAVAILABLE;
    /* These refuse a lease whenever their server has not delegated the file. */
    struct statfs system;
    bool is_remote = fstatfs(fd, &system) || system.f_type == NFS_SUPER_MAGIC ||
                     (uint32_t)system.f_type == CIFS_SUPER_MAGIC ||
                     (uint32_t)system.f_type == SMB2_SUPER_MAGIC;
    /* A writer that comes while the lease is held raises a signal, and SIGIO would be fatal. */
    enum lease lease = is_remote || fcntl(fd, F_SETSIG, SIGWINCH) ? LEASE_UNAVAILABLE
                       : fcntl(fd, F_SETLEASE, F_RDLCK) == 0      ? LEASE_GRANTED
                       : errno == EAGAIN                          ? LEASE_REFUSED
                                                                  : LEASE_UNAVAILABLE;
    if (lease == LEASE_GRANTED)
        fcntl(fd, F_SETLEASE, F_UNLCK);
    close(fd);
    return lease;
}

static void note(struct activity *activity, uint32_t mask)
{
    if (mask & (IN_CREATE | IN_DELETE | IN_MOVE | IN_Q_OVERFLOW))
        *activity =
            (struct activity){.is_modified = mask & IN_CREATE, .is_renamed = mask & IN_MOVED_TO};
    if (mask & IN_OPEN)
        activity->opens++;
    if (mask & IN_MODIFY) {
        activity->is_modified = activity->opens;
        activity->is_renamed = false;
    }
    if (mask & IN_CLOSE) {
        activity->opens -= activity->opens > 0;
        activity->is_modified &= activity->opens && !(mask & IN_CLOSE_WRITE);
        activity->is_renamed &= !(mask & IN_CLOSE_WRITE);
    }
}

void writers_update(struct writers *writers)
{
    alignas(struct inotify_event) char events[16 * KIB];
    ssize_t size;
    while (writers->is_open && (size = read(writers->inotify_fd, events, sizeof events)) > 0) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            for (struct followed *file = writers->files; file < writers->files + writers->count;
                 file++)
                if (event->mask & IN_Q_OVERFLOW || (event->wd == file->folder && event->len &&
                                                    strcmp(event->name, file->name) == 0))
                    note(&file->activity, event->mask);
            at += sizeof *event + event->len;
        }
    }
}

static struct followed *find(const struct writers *writers, const char *path)
{
    for (size_t i = 0; i < writers->count; i++)
        if (strcmp(writers->files[i].path, path) == 0)
            return &writers->files[i];
    return NULL;
}

static void leave_if_unused(const struct writers *writers, int folder)
{
    bool is_used = folder < 0;
    for (size_t i = 0; i < writers->count; i++)
        is_used |= writers->files[i].folder == folder;
    if (!is_used)
        inotify_rm_watch(writers->inotify_fd, folder);
}

/* Afresh each time, since a symbolic link may have come to lead elsewhere. */
static const struct followed *follow(struct writers *writers, const char *path)
{
    if (!writers->is_open)
        writers->is_open = (writers->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0;
    struct followed *file = find(writers, path);
    if (!file) {
        writers->files = must(reallocarray(writers->files, writers->count + 1, sizeof *file));
        file = &writers->files[writers->count++];
        *file = (struct followed){text_copy(path), .folder = -1};
    }
    char *real = realpath(path, NULL);
    const char *target = real ? real : path;
    const char *name = strrchr(target, '/') ? strrchr(target, '/') + 1 : target;
    char *folder_path = file_folder_of(target);
    /* A link whose target has been deleted is about to get a new one in the same place. */
    int folder = !real && file->folder >= 0 ? file->folder
                 : writers->is_open
                     ? inotify_add_watch(writers->inotify_fd, folder_path, FOLDER_EVENTS)
                     : -1;
    int former = file->folder;
    if (folder != former || (real && strcmp(name, file->name) != 0)) {
        *file = (struct followed){file->path, .folder = folder};
        TEXT_SET(file->name, name);
        leave_if_unused(writers, former);
    }
    free(folder_path);
    free(real);
    return file;
}

bool writers_have(struct writers *writers, const char *path)
{
    struct stat status;
    const struct followed *file = follow(writers, path);
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return false;
    enum lease lease = try_lease(path);
    writers_update(writers);
    return lease == LEASE_UNAVAILABLE ? file->activity.is_modified && file->activity.opens
                                      : lease == LEASE_REFUSED && !file->activity.is_renamed;
}

bool writers_await(struct writers *writers, const char *path, uint64_t deadline_ns)
{
    for (; writers_have(writers, path); clock_sleep(LOOK_NS))
        if (clock_now() >= deadline_ns || signals_stop_requested())
            return false;
    return true;
}

void writers_forget(struct writers *writers, const char *path)
{
    struct followed *file = find(writers, path);
    if (!file)
        return;
    int folder = file->folder;
    free(file->path);
    *file = writers->files[--writers->count];
    leave_if_unused(writers, folder);
}

void writers_clear(struct writers *writers)
{
    for (size_t i = 0; i < writers->count; i++)
        free(writers->files[i].path);
    free(writers->files);
    if (writers->is_open)
        close(writers->inotify_fd);
    *writers = (struct writers){0};
}
