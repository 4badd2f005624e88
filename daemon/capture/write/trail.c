#include "capture/write/trail.h"

#include <stdlib.h>

void trail_init(struct trail *trail)
{
    pthread_mutex_init(&trail->lock, NULL);
}

void trail_clear(struct trail *trail)
{
    for (size_t i = 0; i < TRAIL_FILES; i++)
        free(trail->files[i].path);
}

void trail_add(struct trail *trail, uint64_t first_packet, const char *path)
{
    pthread_mutex_lock(&trail->lock);
    struct trail_file *file = &trail->files[trail->count++ % TRAIL_FILES];
    free(file->path);
    *file = (struct trail_file){first_packet, path ? text_copy(path) : NULL};
    pthread_mutex_unlock(&trail->lock);
}

char *trail_find(struct trail *trail, uint64_t packet)
{
    char *path = NULL;
    pthread_mutex_lock(&trail->lock);
    for (uint64_t back = 1; back <= MIN(trail->count, TRAIL_FILES); back++) {
        const struct trail_file *file = &trail->files[(trail->count - back) % TRAIL_FILES];
        if (file->first_packet > packet)
            continue;
        path = file->path ? text_copy(file->path) : NULL;
        break;
    }
    pthread_mutex_unlock(&trail->lock);
    return path;
}
