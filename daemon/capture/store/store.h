/* A capture's files as a whole: what its stripes share. Any thread. */
#pragma once

#include <pthread.h>

#include "base/doorbell.h"
#include "block/sink.h"
#include "capture/store/disk_guard.h"

struct store {
    const struct capture_settings *capture;
    const struct paths *spared; /* files that the run reads */
    struct sink *sink;
    counter latest_number;             /* that any of them has given a file */
    pthread_mutex_t retention_lock;    /* one of them applies it at a time */
    struct disk_guard retention_guard; /* under that lock */
    pthread_mutex_t queue_lock;
    struct paths queued;      /* under that one: files from before, for the post-rotation command */
    struct doorbell closings; /* rung when a file is closed, processed, uploaded or deleted */
};
