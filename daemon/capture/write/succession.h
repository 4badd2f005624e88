/* Keeps a capture's file numbers in the order of its packets while a reload replaces its writer.
 *
 * The new writer opens a file before the old one has had its last packets, so the old one may yet
 * rotate, and take a higher number. The new one then starts again above that. Once the new one has
 * written a packet, the old one finishes in the file that it has. A writer's own thread. */
#pragma once

#include "block/spool.h"

/* One writer's part. It starts as zeros, which is right for a capture with no numbers. */
struct succession {
    const char *path;
    struct spool *spool;
    struct succession *older; /* of any path */
    bool is_opening;
    bool is_overtaken;
    bool has_begun;
};

/* Before the writer takes its first number, and after its last. */
void succession_join(struct succession *succession, const char *path, struct spool *spool);
void succession_leave(struct succession *succession);

/* Before its first packet. It gives older writers a moment to empty. Returns whether one has taken
 * a number since this one did. */
bool succession_begin(struct succession *succession);

/* Returns whether it may rotate. If so, it calls the second once it has. */
bool succession_may_rotate(struct succession *succession);
void succession_rotated(struct succession *succession);
