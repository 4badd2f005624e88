/* Which of a capture's latest files each packet went to. Packets are numbered from 1. */
#pragma once

#include <pthread.h>

#include "base/common.h"

#define FILE_MAP_FILES 4096

struct file_map {
    pthread_mutex_t lock;
    uint64_t count;
    struct file_map_file {
        uint64_t first_packet;
        char *path; /* NULL while there was no file */
    } files[FILE_MAP_FILES];
};

/* It starts as zeros. */
void file_map_init(struct file_map *file_map);
void file_map_clear(struct file_map *file_map);

/* The rest is for any thread. */
void file_map_add(struct file_map *file_map, uint64_t first_packet, const char *path);

/* The caller frees it. NULL if it is not known. */
char *file_map_find(struct file_map *file_map, uint64_t packet);
