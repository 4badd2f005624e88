/* Tells whether some process is still writing a file.
 *
 * Linux refuses a read lease on a file that is open for writing, which answers that exactly, but
 * only for the file's owner or root, and not on a network file system. Otherwise inotify's record
 * of the file's folder answers it, from when the file is first asked about. Where neither works,
 * the answer is no. One thread at a time. */
#pragma once

#include "base/file.h"

struct writers {
    bool is_open; /* all is zero at first */
    int inotify_fd;
    size_t count;
    struct followed *files;
};

/* A file that was renamed into place, and not written since, is complete even while it is open. */
bool writers_have(struct writers *writers, const char *path);

/* Waits for that to be false, until the deadline or a stop. Returns whether it is. */
bool writers_await(struct writers *writers, const char *path, uint64_t deadline_ns);

/* Call now and then, so that inotify's queue does not overflow. */
void writers_update(struct writers *writers);

void writers_forget(struct writers *writers, const char *path);
void writers_clear(struct writers *writers);
