/* Files that still wait for upload under a path that their capture no longer has. One thread. */
#pragma once

#include "capture/store/listing.h"
#include "capture/store/losses.h"
#include "capture/store/store.h"
#include "config/settings.h"

/* It starts as zeros, but for the store. */
struct leftovers {
    struct store *store;
    struct paths announced; /* the patterns that the log has told of */
    struct paths queued;    /* the files that the post-rotation command has been given */

    /* From the latest listing. */
    struct paths drained; /* the records under which nothing waits, see path_record.h */
    struct losses losses; /* that were recorded under those paths */
};

/* Puts those that wait before the capture's listing. It mends any that a crash has left open. */
void leftovers_list(struct leftovers *leftovers, struct listing *listing);

/* Forgets the paths that have nothing left. Call it once their losses have been uploaded. */
void leftovers_forget_drained(struct leftovers *leftovers);

void leftovers_clear(struct leftovers *leftovers);

/* Of files whose capture is gone, or has no `upload` any more. The second looks for any, also
 * those of other settings files, and waits only so long for a folder. */
void leftovers_warn(const char *capture_name, size_t count, const char *example);
void leftovers_warn_of_abandoned(const struct settings *settings);
