/* Does small jobs in a capture's folders for a thread that must outlive a disk that hangs. With
 * stripes, each job gets a thread of its own, and the caller waits only so long. Without, a hung
 * disk stops the whole capture anyway, and the caller does the job itself. One thread at a time. */
#pragma once

#include "capture/store/listing.h"
#include "capture/store/losses.h"

/* It starts as zeros. */
struct disk_guard {
    struct disk_job *stalled[MAX_FOLDERS]; /* no other job is begun there until it has ended */
};

/* Leaves any stalled job to end by itself. */
void disk_guard_clear(struct disk_guard *guard);

bool disk_guard_is_stalled(struct disk_guard *guard, size_t folder);

/* As listing_remove. A removal that stalls counts as done, since it is if the disk comes back. */
int disk_guard_remove(struct disk_guard *guard, const struct capture_settings *capture,
                      const struct listed *file, struct error *error);

/* As losses_save, in the first folder that takes them. If one that stalled comes back, it has them
 * too, so a loss may be told twice. */
bool disk_guard_save_losses(struct disk_guard *guard, const struct capture_settings *capture,
                            const struct losses *fresh);
