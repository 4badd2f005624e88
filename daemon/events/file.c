#include "events/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "events/json.h"

/* A pipe that has no reader is refused, but one that is full is waited for. */
static int open_to_append(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd >= 0)
        fcntl(fd, F_SETFL, O_APPEND);
    return fd;
}

/* So that logrotate needs no reload, which would also apply any saved edit. Returns the errno if
 * there is no file left to write. */
static int follow_rotation(struct event_file *file)
{
    if (strcmp(file->path, "-") == 0 || file_is_open_as(file->path, file->fd))
        return 0;
    int fd = open_to_append(file->path);
    if (fd >= 0) {
        close(file->fd);
        file->fd = fd;
        file->is_astray = false;
        return 0;
    }
    int cause = errno;
    struct stat status;
    if (fstat(file->fd, &status) || (S_ISREG(status.st_mode) && !status.st_nlink))
        return cause;
    if (!file->is_astray)
        log_warning("cannot create a new %s, so events go on in the file that was moved away: %s",
                    file->path, strerror(cause));
    file->is_astray = true;
    return 0;
}

/* Returns an errno, or 0. */
static int append(const struct event_file *file, const char *line, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->fd, line + done, size - done);
        done += count > 0 ? (size_t)count : 0;
        if (count >= 0 || errno == EINTR)
            continue;
        int cause = errno;
        /* Half a line would spoil the next one too. */
        if (done && ftruncate(file->fd, lseek(file->fd, 0, SEEK_CUR) - (off_t)done))
            log_warning("%s ends in a broken line", file->path);
        return cause;
    }
    return 0;
}

static bool write_line(void *context, const char *line, size_t size)
{
    struct event_file *file = context;
    int failure = follow_rotation(file);
    failure = failure ? failure : append(file, line, size);
    if (!atomic_exchange(&file->failure, failure) && failure)
        log_error("cannot write the events file %s: %s", file->path, strerror(failure));
    return !failure;
}

static bool write_loss(void *context, uint64_t count)
{
    struct event_file *file = context;
    char *line = event_loss_line(counter_get(&file->generation), count);
    bool is_written = write_line(file, line, strlen(line));
    free(line);
    if (is_written)
        log_warning("%ju events are missing from %s", (uintmax_t)count, file->path);
    return is_written;
}

static void close_file(void *context)
{
    close(((struct event_file *)context)->fd);
}

struct event_file *event_file_adopt(const char *path, int fd, struct error *error)
{
    struct event_file *file = allocate(sizeof *file);
    file->path = text_copy(path);
    file->fd = fd;
    file->queue =
        line_queue_open("events", EVENT_QUEUE_BYTES,
                        (struct line_sink){write_line, write_loss, close_file, file}, error);
    if (file->queue)
        return file;
    close(fd);
    free(file->path);
    free(file);
    return NULL;
}

struct event_file *event_file_open(const char *path, struct error *error)
{
    int fd = open_to_append(path);
    if (fd >= 0)
        return event_file_adopt(path, fd, error);
    fail_errno(error, "cannot open the events file %s", path);
    return NULL;
}

void event_file_free(struct event_file *file)
{
    if (!file || !line_queue_free(file->queue))
        return;
    free(file->path);
    free(file);
}
