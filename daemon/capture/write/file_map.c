#include "capture/write/file_map.h"

#include <stdlib.h>

void file_map_init(struct file_map *file_map)
{
    pthread_mutex_init(&file_map->lock, NULL);
}

void file_map_clear(struct file_map *file_map)
{
    for (size_t i = 0; i < FILE_MAP_FILES; i++)
        free(file_map->files[i].path);
}

void file_map_add(struct file_map *file_map, uint64_t first_packet, const char *path)
{
    pthread_mutex_lock(&file_map->lock);
    struct file_map_file *file = &file_map->files[file_map->count++ % FILE_MAP_FILES];
    free(file->path);
    *file = (struct file_map_file){first_packet, text_copy(path)};
    pthread_mutex_unlock(&file_map->lock);
}

char *file_map_find(struct file_map *file_map, uint64_t packet)
{
    char *path = NULL;
    pthread_mutex_lock(&file_map->lock);
    for (uint64_t back = 1; back <= MIN(file_map->count, FILE_MAP_FILES); back++) {
        const struct file_map_file *file =
            &file_map->files[(file_map->count - back) % FILE_MAP_FILES];
        if (file->first_packet > packet)
            continue;
        path = text_copy(file->path);
        break;
    }
    pthread_mutex_unlock(&file_map->lock);
    return path;
}
