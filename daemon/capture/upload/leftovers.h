/* Files that still wait for upload under a path that their capture no longer has. One thread. */
#pragma once

#include "capture/store/listing.h"
#include "capture/store/losses.h"
#include "capture/store/store.h"
#include "config/settings.h"

/* It starts as zeros, but for the store. */
struct leftovers {
    struct store *store;
    struct paths adopted; /* the records of those paths, see path_record.h */

    /* From the latest listing. */
    struct paths drained;   /* the records under which nothing waits */
    struct listing waiting; /* only to tell when one has gone */
    struct losses losses;   /* that were recorded under those paths */
};

/* Adds those that wait to the capture's listing. It mends any that a crash has left open. */
void leftovers_list(struct leftovers *leftovers, struct listing *listing);

/* Forgets the paths that have nothing left. Call it once their losses have been uploaded. */
void leftovers_forget_drained(struct leftovers *leftovers);

void leftovers_clear(struct leftovers *leftovers);

/* Of files whose capture is gone, or has no `upload` any more. The second looks for any. */
void leftovers_warn(const char *capture_name, size_t count, const char *example);
void leftovers_warn_of_abandoned(const struct settings *settings);
