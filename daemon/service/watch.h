/* The files that the rules come from: whether they were whole while they were read, and whether one
 * has been saved since. It compares what stat says, so it works however an editor saves, through
 * symbolic links, and on file systems that have no inotify. Any call may wait for a disk. One
 * thread at a time. */
#pragma once

#include "service/writers.h"

/* How long a start, or a reload that was asked for, waits for a file to be closed. */
#define WRITER_PATIENCE_S 5

struct watch {
    size_t count; /* all is zero at first */
    struct watched *files;
    struct writers writers;
    uint64_t begun_wall_ns;
};

/* Before the files are read. */
void watch_begin(struct watch *watch);

/* Once they have been, or some of them; they are watched from now on. Returns one that is being
 * written or has changed meanwhile, or NULL. With `allows_replaced`, a closed file that has taken
 * another's place will do. The path lasts until watch_keep_only. */
const char *watch_find_unsettled(struct watch *watch, const struct paths *files,
                                 bool allows_replaced);

void watch_keep_only(struct watch *watch, const struct paths *files);

/* Whether a file has changed since it was read, is closed, and all that are closed have stayed the
 * same since the last call. `*awaited` gets one that has changed but is still open, or NULL. */
bool watch_is_due(struct watch *watch, const char **awaited);

void watch_clear(struct watch *watch);
