#include "capture/upload/leftovers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "capture/index/index.h"
#include "config/pattern.h"

void leftovers_offer(struct leftovers *leftovers, const struct paths *paths)
{
    pthread_mutex_lock(&leftovers->lock);
    for (size_t i = 0; i < paths->count; i++)
        paths_append(&leftovers->offered, paths->items[i]);
    pthread_mutex_unlock(&leftovers->lock);
}

static void take_offered(struct leftovers *leftovers, const struct capture_settings *capture)
{
    pthread_mutex_lock(&leftovers->lock);
    struct paths offered = leftovers->offered;
    leftovers->offered = (struct paths){0};
    pthread_mutex_unlock(&leftovers->lock);
    for (size_t i = 0; i < offered.count; i++)
        if (!pattern_claims(capture, offered.items[i]))
            paths_add(&leftovers->taken, offered.items[i]);
    paths_clear(&offered);
}

void leftovers_list(struct leftovers *leftovers, const struct capture_settings *capture,
                    struct listing *listing)
{
    take_offered(leftovers, capture);
    struct paths earlier = leftovers->taken;
    leftovers->taken = (struct paths){0};
    listing->files = must(
        reallocarray(listing->files, listing->count + earlier.count + 1, sizeof *listing->files));
    for (size_t i = 0; i < earlier.count; i++) {
        const char *path = earlier.items[i];
        struct stat status;
        /* One on a disk that does not answer now is kept for later. */
        int cause = stat(path, &status) ? errno : 0;
        if (cause == ENOENT || (index_flags(path) & INDEX_UPLOADED))
            continue;
        paths_append(&leftovers->taken, path);
        if (!cause)
            listing->files[listing->count++] = (struct listed){
                text_copy(path), .size_bytes = (uint64_t)status.st_size, .is_certain = true};
    }
    paths_clear(&earlier);
}

void leftovers_clear(struct leftovers *leftovers)
{
    paths_clear(&leftovers->offered);
    paths_clear(&leftovers->taken);
}
