#include "base/sysfs.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FORMAT_PATH(path, format)                                                                  \
    char path[PATH_MAX];                                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(path, sizeof(path), format, arguments);                                              \
    va_end(arguments)

int64_t sysfs_number(int64_t fallback, const char *format, ...)
{
    FORMAT_PATH(path, format);
    char text[32] = "";
    char *end = text;
    FILE *file = fopen(path, "re");
    int64_t number = file && fgets(text, sizeof text, file) ? strtoll(text, &end, 0) : 0;
    if (file)
        fclose(file);
    return end == text ? fallback : number;
}

void sysfs_link(char *name, size_t size, const char *format, ...)
{
    FORMAT_PATH(path, format);
    char target[PATH_MAX] = "";
    text_set(name, size, readlink(path, target, sizeof target - 1) > 0 ? basename(target) : "");
}

bool sysfs_find(char *name, size_t size, const char *format, ...)
{
    FORMAT_PATH(path, format);
    glob_t found;
    bool exists = glob(path, GLOB_BRACE, NULL, &found) == 0;
    if (name)
        text_set(name, size, exists ? basename(found.gl_pathv[0]) : "");
    globfree(&found);
    return exists;
}
