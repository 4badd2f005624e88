/* Files that still waited for upload when a reload gave their capture another path. */
#pragma once

#include <pthread.h>

#include "capture/store/listing.h"

struct leftovers {
    pthread_mutex_t lock;
    struct paths offered; /* under the lock */
    struct paths taken;   /* the uploader's own */
};

/* Any thread. They may include files that the capture still has. */
void leftovers_offer(struct leftovers *leftovers, const struct paths *paths);

/* Adds those that still wait to the capture's listing, and forgets the rest. */
void leftovers_list(struct leftovers *leftovers, const struct capture_settings *capture,
                    struct listing *listing);

void leftovers_clear(struct leftovers *leftovers);
