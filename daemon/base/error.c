#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/reveal.h"

static void describe(struct error *error, const char *cause, const char *format, va_list arguments)
{
    char text[sizeof error->text];
    size_t length = (size_t)vsnprintf(text, sizeof text, format, arguments);
    if (*cause && length < sizeof text)
        snprintf(text + length, sizeof text - length, ": %s", cause);
    int saved_errno = errno;
    char *shown = reveal_invisible(text);
    TEXT_SET(error->text, shown);
    free(shown);
    errno = saved_errno;
}

static int classify(struct error *error, enum status status)
{
    error->status = status;
    error->detail[0] = '\0';
    return -1;
}

#define DESCRIBE(cause)                                                                            \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        describe(error, cause, format, arguments);                                                 \
        va_end(arguments);                                                                         \
    } while (0)

int fail(struct error *error, const char *format, ...)
{
    DESCRIBE("");
    return classify(error, STATUS_FAILURE);
}

int fail_usage(struct error *error, const char *format, ...)
{
    DESCRIBE("");
    return classify(error, STATUS_USAGE);
}

int fail_errno(struct error *error, const char *format, ...)
{
    DESCRIBE(strerror(errno));
    return classify(error, STATUS_FAILURE);
}

int fail_within(struct error *error, const char *format, ...)
{
    DESCRIBE(error->text);
    return -1;
}

enum status error_report(const struct error *error)
{
    log_error("%s", error->text);
    log_quote(error->detail);
    return error->status;
}
