/* Which of a capture's latest files each packet went to. Packets are numbered from 1. */
#pragma once

#include <pthread.h>

#include "base/common.h"

#define TRAIL_FILES 4096

struct trail {
    pthread_mutex_t lock;
    uint64_t count;
    struct trail_file {
        uint64_t first_packet;
        char *path; /* NULL while there was no file */
    } files[TRAIL_FILES];
};

/* It starts as zeros. */
void trail_init(struct trail *trail);
void trail_clear(struct trail *trail);

/* The rest is for any thread. */
void trail_add(struct trail *trail, uint64_t first_packet, const char *path);

/* The caller frees it. NULL if it is not known. */
char *trail_find(struct trail *trail, uint64_t packet);
