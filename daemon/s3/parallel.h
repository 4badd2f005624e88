/* Numbered tasks on several threads, each of which has a client of its own. */
#pragma once

#include "s3/client.h"

#define S3_THREADS_MOST 16

struct s3_tasks {
    struct s3 *s3;
    size_t count;
    unsigned thread_count;
    /* They are begun in order. Once one returns false, no more are. */
    bool (*run)(void *context, struct s3_client *client, size_t number);
    void (*tick)(void *context); /* the calling thread, a few times a second */
    void *context;
};

void s3_run_tasks(const struct s3_tasks *tasks);
