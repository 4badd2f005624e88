#include "base/common.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"

void *must(void *allocation)
{
    if (!allocation) {
        log_error("out of memory");
        _exit(STATUS_FAILURE);
    }
    return allocation;
}

void *allocate(size_t size_bytes)
{
    size_t rounded = align_up(MAX(size_bytes, 1), CACHE_LINE);
    void *memory = must(aligned_alloc(CACHE_LINE, rounded));
    return memset(memory, 0, rounded);
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must(length < 0 ? NULL : text);
}

char *text_copy(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}

void text_set(char *to, size_t size, const char *text)
{
    *(char *)mempcpy(to, text, strnlen(text, size - 1)) = '\0';
}

bool text_equals(const char *one, const char *other)
{
    return strcmp(one ? one : "", other ? other : "") == 0;
}

bool text_is_identifier(const char *text)
{
    bool valid = *text && !isdigit((unsigned char)*text);
    for (; *text; text++)
        valid &= isalnum((unsigned char)*text) || *text == '_';
    return valid;
}
