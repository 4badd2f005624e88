/* Runs a capture's post-rotation command on each closed file, a few at a time and with no shell.
 * A service's queue outlasts it, as flags in the files' indexes. One thread only. */
#pragma once

#include <sys/types.h>

#include "base/file.h"

#define POST_ROTATE_USUAL 4
#define POST_ROTATE_MOST 64

/* It starts as zeros, but for the first two. The command may be empty. */
struct post_rotate {
    const struct paths *command;
    bool has_indexes;
    struct paths waiting;
    size_t started;         /* of those */
    struct paths postponed; /* another command has them */
    size_t running_count;
    struct post_rotate_job {
        pid_t pid;
        int lock_fd; /* the index; or -1 */
        char *path;
    } running[POST_ROTATE_MOST];
};

/* Warns if the program cannot be found. */
void post_rotate_check(const struct paths *command);

void post_rotate_add(struct post_rotate *post_rotate, const char *path);

/* Removes what an interrupted command has repacked from a file that is still there. No command may
 * be running on it. */
void post_rotate_undo(const char *path);

/* Gives what has been repacked from a file that is going its times, though not its spans, and any
 * mark of an upload. */
void post_rotate_describe_repacked(const char *path);

/* Keeps up to `width` running. Never waits; returns whether any has ended. */
bool post_rotate_advance(struct post_rotate *post_rotate, size_t width);

bool post_rotate_is_working_on(const struct post_rotate *post_rotate, const char *path);

/* Whether the command is running on that very file, or has yet to. */
bool post_rotate_has(const struct post_rotate *post_rotate, const char *path);

static inline bool post_rotate_is_idle(const struct post_rotate *post_rotate)
{
    return !post_rotate->running_count && !post_rotate->waiting.count;
}

/* Leaves the commands running, and logs what is unfinished. */
void post_rotate_abandon(struct post_rotate *post_rotate);
