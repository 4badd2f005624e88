/* Files that still waited for upload when a reload gave their capture another path.
 *
 * Another capture may take such a file's name, so an entry has its inode and its time of birth
 * before its path. The entries are kept in a file beside the capture, each ended by a NUL. */
#pragma once

#include <pthread.h>

#include "capture/store/listing.h"

struct leftovers {
    pthread_mutex_t lock;
    struct paths offered; /* these two are under the lock */
    struct paths offering_lists;

    /* The uploader's own. */
    struct paths taken;
    struct paths earlier_lists; /* which go once these are saved */
    bool is_loaded;
    bool is_unsaved;
};

/* Adds an entry for the file, if that is there. */
void leftovers_note(struct paths *entries, const char *path);
const char *leftover_path(const char *entry);

/* Any thread. They may include files that the capture still has. */
void leftovers_offer(struct leftovers *leftovers, const struct paths *entries,
                     const struct capture_settings *earlier);

/* Adds those that still wait to the capture's listing, and forgets the rest. */
void leftovers_list(struct leftovers *leftovers, const struct capture_settings *capture,
                    struct listing *listing);

/* Has them outlast this process, if they have changed. */
void leftovers_save(struct leftovers *leftovers, const struct capture_settings *capture);

void leftovers_clear(struct leftovers *leftovers);
