#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "base/file.h"
#include "base/line_queue.h"

#define QUEUE_BYTES MIB
#define FINISH_NS (2 * SECOND)
#define MESSAGE_MAX 2048
#define ERASE_LINE "\r\033[K"

static atomic_bool progress_shown;
static struct line_queue *queue;
static pid_t queue_owner; /* a forked child has no thread to write it */

static bool write_line(void *unused, const char *line, size_t size)
{
    (void)unused;
    return fd_write_all(STDERR_FILENO, line, size);
}

static bool write_loss(void *unused, uint64_t count)
{
    char line[256];
    snprintf(line, sizeof line, "%.64s: warning: %ju messages are missing here\n",
             program_invocation_short_name, (uintmax_t)count);
    return write_line(unused, line, strlen(line));
}

int log_start_queue(struct error *error)
{
    queue_owner = getpid();
    queue =
        line_queue_open("log", QUEUE_BYTES,
                        (struct line_sink){.write = write_line, .write_loss = write_loss}, error);
    return queue ? 0 : -1;
}

void log_finish_queue(void)
{
    if (queue)
        line_queue_await_end(queue, FINISH_NS);
}

static void put_line(const char *prefix, const char *text, size_t length, const char *ending)
{
    char line[4 * MESSAGE_MAX + 1];
    size_t used = 0;
    for (size_t i = 0; i < MIN(length, MESSAGE_MAX); i++) {
        unsigned char byte = (unsigned char)text[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            used += (size_t)snprintf(line + used, sizeof line - used, "\\x%02x", byte);
        else
            line[used++] = (char)byte;
    }
    bool erase = atomic_exchange(&progress_shown, !*ending);
    char whole[sizeof line + 256];
    int size = snprintf(whole, sizeof whole, "%s%s%.*s%s", erase ? ERASE_LINE : "", prefix,
                        (int)used, line, ending);
    if (!queue || getpid() != queue_owner)
        fputs(whole, stderr);
    else if (line_queue_put(queue, whole, (size_t)size, false))
        line_queue_flush(queue);
}

bool log_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char own[64];
    if (!stream || fstat(STDERR_FILENO, &status))
        return false;
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, own) == 0;
}

static void put_message(int priority, const char *ending, const char *format, va_list arguments)
{
    int saved_errno = errno;
    char prefix[128];
    char text[MESSAGE_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    if (log_is_journal())
        snprintf(prefix, sizeof prefix, "<%d>", priority);
    else
        snprintf(prefix, sizeof prefix, "%s: %s", program_invocation_short_name,
                 priority == LOG_ERR       ? "error: "
                 : priority == LOG_WARNING ? "warning: "
                                           : "");
    put_line(prefix, text, strlen(text), ending);
    errno = saved_errno;
}

#define PUT_MESSAGE(priority, ending)                                                              \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        put_message(priority, ending, format, arguments);                                          \
        va_end(arguments);                                                                         \
    } while (0)

void log_info(const char *format, ...)
{
    PUT_MESSAGE(LOG_INFO, "\n");
}

void log_warning(const char *format, ...)
{
    PUT_MESSAGE(LOG_WARNING, "\n");
}

void log_error(const char *format, ...)
{
    PUT_MESSAGE(LOG_ERR, "\n");
}

void log_progress(const char *format, ...)
{
    PUT_MESSAGE(LOG_INFO, "");
}

void log_quote(const char *lines)
{
    while (*lines) {
        size_t length = strcspn(lines, "\r\n");
        put_line("", lines, length, "\n");
        lines += length;
        lines += strspn(lines, "\r\n");
    }
}
