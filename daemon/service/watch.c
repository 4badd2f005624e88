#include "service/watch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"

struct version {
    dev_t device;
    ino_t inode; /* 0 if there is no such file */
    off_t size;
    uint64_t changed_ns;
    bool is_special; /* a pipe, say, which changes as it is read */
};

struct watched {
    char *path;
    struct version loaded; /* as it was before it was read */
    struct version seen;   /* at the last look */
    bool was_unsettled;
};

static struct version version_of(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return (struct version){0};
    return (struct version){status.st_dev, status.st_ino, status.st_size,
                            (uint64_t)status.st_ctim.tv_sec * SECOND +
                                (uint64_t)status.st_ctim.tv_nsec,
                            !S_ISREG(status.st_mode)};
}

static bool is_same_file(struct version one, struct version other)
{
    return one.device == other.device && one.inode == other.inode;
}

static bool is_same(struct version one, struct version other)
{
    return is_same_file(one, other) && one.size == other.size && one.changed_ns == other.changed_ns;
}

void watch_begin(struct watch *watch)
{
    /* The clock that stamps files. */
    watch->begun_wall_ns = clock_read(CLOCK_REALTIME_COARSE);
    for (struct watched *file = watch->files; file < watch->files + watch->count; file++) {
        file->loaded = file->seen = version_of(file->path);
        file->was_unsettled = false;
    }
}

/* Of a file that first turns up during the reading, only its time can tell when it changed. */
static struct watched *find_or_add(struct watch *watch, const char *path)
{
    for (size_t i = 0; i < watch->count; i++)
        if (strcmp(watch->files[i].path, path) == 0)
            return &watch->files[i];
    struct version version = version_of(path);
    watch->files = must(reallocarray(watch->files, watch->count + 1, sizeof *watch->files));
    watch->files[watch->count] =
        (struct watched){text_copy(path), version, version,
                         !version.is_special && version.changed_ns >= watch->begun_wall_ns &&
                             version.changed_ns <= clock_read(CLOCK_REALTIME)};
    return &watch->files[watch->count++];
}

const char *watch_find_unsettled(struct watch *watch, const struct paths *files,
                                 bool allows_replaced)
{
    const char *found = NULL;
    for (size_t i = 0; i < files->count; i++) {
        struct watched *file = find_or_add(watch, files->items[i]);
        /* In this order, a writer that closes the file in between is caught by the change. */
        bool is_open = writers_have(&watch->writers, file->path);
        struct version now = version_of(file->path);
        bool will_do = now.is_special || is_same(now, file->loaded) ||
                       (allows_replaced && !is_same_file(now, file->loaded));
        file->was_unsettled |= is_open || !will_do;
        if (is_open || (file->was_unsettled && !found))
            found = file->path;
    }
    return found;
}

void watch_keep_only(struct watch *watch, const struct paths *files)
{
    for (size_t i = watch->count; i--;) {
        struct watched *file = &watch->files[i];
        bool stays = false;
        for (size_t j = 0; j < files->count; j++)
            stays |= strcmp(files->items[j], file->path) == 0;
        if (stays)
            continue;
        writers_forget(&watch->writers, file->path);
        free(file->path);
        *file = watch->files[--watch->count];
    }
}

bool watch_is_due(struct watch *watch, const char **awaited)
{
    bool has_news = false;
    bool is_quiet = true;
    *awaited = NULL;
    for (struct watched *file = watch->files; file < watch->files + watch->count; file++) {
        struct version before = file->seen;
        file->seen = version_of(file->path);
        if (!file->was_unsettled && is_same(file->seen, file->loaded))
            continue;
        if (writers_have(&watch->writers, file->path)) {
            *awaited = file->path;
            continue;
        }
        has_news = true;
        is_quiet &= is_same(file->seen, before);
    }
    return has_news && is_quiet;
}

void watch_clear(struct watch *watch)
{
    watch_keep_only(watch, &(struct paths){0});
    free(watch->files);
    writers_clear(&watch->writers);
    *watch = (struct watch){0};
}
