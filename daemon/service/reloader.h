/* Reads the settings, at the start and at each reload, and never lets a file that is half written
 * take over. Once the rules are live a thread of its own does this and watches the files, since
 * compiling takes long and a disk may stall. These calls are for the main thread. */
#pragma once

#include "base/doorbell.h"
#include "base/thread.h"
#include "config/file/load.h"
#include "events/file.h"
#include "pipeline/pipeline.h"
#include "service/watch.h"

enum reload_outcome {
    RELOAD_DONE,
    RELOAD_REFUSED,
    RELOAD_PUT_OFF, /* a file is being written, and the watch will call for another */
};

struct reloader {
    struct pipeline *pipeline;
    struct thread thread;
    uint64_t started_ns; /* 0 unless a reload is under way */
    bool was_asked_for;  /* rather than called for by the watch */
    struct doorbell doorbell;
    atomic_bool is_ordered;
    atomic_bool is_due; /* the watch calls for a reload */
    atomic_bool is_quitting;

    /* The thread's, once it runs. */
    struct loading loading;
    struct paths files; /* that the latest reading read, or tried to */
    struct watch watch;
    bool is_watching;
    char *events_path;
    const char *unsettled;  /* the file that spoiled the latest reading, or NULL */
    unsigned spoiled;       /* readings in a row */
    uint64_t held_since_ns; /* since when a writer has held up the watch, or 0 */
    bool has_complained;

    atomic_bool done; /* setting it publishes the rest */
    enum reload_outcome outcome;
    struct error error;
    bool changes_events;
    struct event_file *events; /* may be NULL; the caller takes it over */
};

/* The first reading, which may wait for writers if `may_wait`. Returns NULL on failure. */
struct settings *reloader_load(struct reloader *reloader, const char *path,
                               const struct paths *inputs, bool may_wait, struct error *error);

/* Once the pipeline has read the rest, and added to `files`. If a file was not whole, the service
 * is degraded until it has been read again. It starts the thread, unless the input is a file. */
int reloader_start(struct reloader *reloader, struct pipeline *pipeline, struct error *error);

/* Begins a reload. It wakes the pipeline's descriptor when it is done. */
void reloader_order(struct reloader *reloader, bool was_asked_for);

static inline bool reloader_is_busy(const struct reloader *reloader)
{
    return reloader->started_ns != 0;
}

/* Ends the thread. Returns false if it is stuck: neither it nor the pipeline may then be freed. */
bool reloader_stop(struct reloader *reloader);
void reloader_clear(struct reloader *reloader);
