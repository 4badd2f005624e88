/* Reloads the rules again and again, each time with a new expression that means the same. */
#pragma once

#include "base/thread.h"
#include "pipeline/pipeline.h"

struct reloader {
    struct pipeline *pipeline;
    const struct settings *settings;
    uint64_t interval_ns;
    atomic_bool stopping;
    unsigned count;
    bool failed;
    struct error error;
    struct thread thread;
};

/* The first three fields are set. It reloads at least once. */
int reloader_start(struct reloader *reloader, struct error *error);

/* Fails if a reload has. It need not have started. */
int reloader_stop(struct reloader *reloader, struct error *error);
