#include "capture/upload/object_name.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/bucket.h"

#define MOMENT_FORMAT "%Y/%m/%d/%H%M%S"
#define INDEX_ENDING ".idx"

char *object_moment(uint64_t time_ns)
{
    char text[32];
    strftime(text, sizeof text, MOMENT_FORMAT,
             gmtime_r(&(time_t){(time_t)(time_ns / SECOND)}, &(struct tm){0}));
    return text_copy(text);
}

char *object_folder(uint64_t first_ns, uint64_t last_ns, uint32_t id, unsigned attempt)
{
    uint64_t seconds = last_ns / SECOND - first_ns / SECOND + 1;
    char *moment = object_moment(first_ns);
    char *folder = text_format("%s%s-%" PRIu64 "-%08" PRIx32 "%.*s/",
                               seconds > OBJECT_BRIEF_NS / SECOND ? OBJECT_LONG_FOLDER : "", moment,
                               seconds, id, (int)attempt, "________");
    free(moment);
    return folder;
}

char *object_key(const char *folder, const char *path, bool is_index)
{
    char *name = text_copy(basename(path));
    bucket_make_plain(name);
    if (*name == '.')
        *name = '_';
    char *key =
        text_format("%s%s%s%s", folder, is_index ? "." : "", name, is_index ? INDEX_ENDING : "");
    free(name);
    return key;
}

char *object_receipt_key(const char *folder)
{
    return text_format(OBJECT_RECEIPT_FOLDER "%.*s", (int)strlen(folder) - 1, folder);
}

char *object_loss_start(uint64_t time_ns)
{
    return text_format(OBJECT_LOSS_FOLDER "%020" PRIu64, time_ns);
}

char *object_loss_key(const struct loss_period *period)
{
    char *start = object_loss_start(period->last_ns);
    char *key = text_format("%s-%" PRIu64 "-%" PRIu64 "-%s", start, period->first_ns, period->count,
                            period->cause);
    free(start);
    return key;
}

/* Moves past a number and any dash that follows it. */
static bool read_number(const char **at, int base, uint64_t *number)
{
    char *end;
    *number = strtoull(*at, &end, base);
    bool is_there = end > *at;
    *at = end + (*end == '-');
    return is_there;
}

/* Returns the end of the folder's name, before any slash; or NULL. */
static const char *read_folder(const char *key, struct object_name *name)
{
    size_t skipped = strncmp(key, OBJECT_LONG_FOLDER, strlen(OBJECT_LONG_FOLDER))
                         ? 0
                         : strlen(OBJECT_LONG_FOLDER);
    struct tm moment = {0};
    uint64_t seconds;
    uint64_t id;
    const char *at = strptime(key + skipped, MOMENT_FORMAT "-", &moment);
    if (!at || !read_number(&at, 10, &seconds) || !read_number(&at, 16, &id))
        return NULL;
    at += strspn(at, "_");
    uint64_t first = (uint64_t)timegm(&moment);
    if (first > UINT64_MAX / SECOND || !seconds)
        return NULL;
    *name = (struct object_name){
        first * SECOND,
        seconds > UINT64_MAX / SECOND - first ? UINT64_MAX : (first + seconds) * SECOND - 1,
        (uint32_t)id, (size_t)(at - key) + 1, *at && at[1] == '.'};
    return at;
}

bool object_name_read(const char *key, struct object_name *name)
{
    const char *end = read_folder(key, name);
    return end && *end == '/' && end[1] && !strchr(end + 1, '/');
}

bool object_receipt_read(const char *key, struct object_name *name)
{
    const char *end = strncmp(key, OBJECT_RECEIPT_FOLDER, strlen(OBJECT_RECEIPT_FOLDER))
                          ? NULL
                          : read_folder(key + strlen(OBJECT_RECEIPT_FOLDER), name);
    return end && !*end;
}

bool object_loss_read(const char *key, struct loss_period *period)
{
    if (strncmp(key, OBJECT_LOSS_FOLDER, strlen(OBJECT_LOSS_FOLDER)) != 0)
        return false;
    const char *at = key + strlen(OBJECT_LOSS_FOLDER);
    bool is_sound = read_number(&at, 10, &period->last_ns) &&
                    read_number(&at, 10, &period->first_ns) && read_number(&at, 10, &period->count);
    TEXT_SET(period->cause, at);
    return is_sound && *at;
}
