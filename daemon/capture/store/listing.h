/* The files of a service's capture, found by their names. Nothing else records them, so this holds
 * through restarts, and through whatever people do to the folder. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "config/capture.h"

struct listed {
    char *path;
    uint64_t sequence; /* 0 if it has none */
    uint64_t size_bytes;
    uint64_t index_bytes;
    struct timespec changed;
    struct timespec touched; /* in any way at all */
    ino_t inode;
    size_t folder; /* which of the capture's paths it belongs to */
    bool is_aside;
    bool is_repacked;
    bool is_copy;    /* repacked, or being so, from a file that is still there */
    bool is_certain; /* its name or its index shows that a service wrote it */

    /* Retention finds these out. */
    bool is_open;
    uint64_t written_ns;
};

/* Oldest first. */
struct listing {
    size_t count;
    struct listed *files;
};

/* The caller clears it on failure too, when it has what could be found. */
int listing_make(struct listing *listing, const struct capture_settings *capture,
                 struct error *error);

/* Likewise, but it has each file once, even while a command repacks it. It leaves out what only the
 * index would tell. */
int listing_make_for_reading(struct listing *listing, const struct capture_settings *capture,
                             struct error *error);

/* Follows one of those to the name that it has now. Returns false if it is gone. */
bool listing_locate(const struct capture_settings *capture, struct listed *file);

void listing_clear(struct listing *listing);

static inline uint64_t listing_changed_ns(const struct listed *file)
{
    return (uint64_t)MAX(file->changed.tv_sec, 0) * SECOND + (uint64_t)file->changed.tv_nsec;
}

/* The path that it had before any command repacked it. The caller frees it. */
char *listing_original(const struct listed *file);

/* Removes a file with its index, and any folders that the time named and that are now empty. */
int listing_remove(const struct capture_settings *capture, const struct listed *file,
                   struct error *error);

/* Removes the indexes whose files are gone, but not one that a running command is to hand on. */
void listing_remove_orphans(const struct capture_settings *capture);
