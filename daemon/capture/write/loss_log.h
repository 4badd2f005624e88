/* Gathers a service's losses for store/losses.h: those of the writer, and those before it that may
 * have been meant for it. The writer's thread, unless noted. */
#pragma once

#include "capture/store/losses.h"
#include "capture/write/format.h"
#include "capture/write/time_range.h"

enum {
    EARLY_MISSED,
    EARLY_DROPPED,
    EARLY_UNJUDGED,
    EARLY_CAUSES
};

/* One that is left as zeros ignores everything. */
struct loss_log {
    const struct capture_settings *capture;
    const struct supply *supply;
    struct losses unsaved;
    counter unsaved_from_ns; /* any thread: the oldest of those; or 0 */
    bool has_warned;
    uint64_t early[EARLY_CAUSES]; /* the counts when it last looked */
    uint64_t marks_ns[2];         /* when it did so, a second or more apart */

    /* The datapath's, until it sets `is_posted`; and then the writer's, until it clears that. */
    struct time_range posted CACHE_ALIGNED;
    atomic_bool is_posted;
};

/* Before the thread starts. Both must outlive it. */
void loss_log_open(struct loss_log *log, const struct capture_settings *capture,
                   const struct supply *supply);

void loss_log_add(struct loss_log *log, const char *cause, struct time_range lost);

/* The datapath. Takes over packets that found the spool full, unless it still has the last. */
void loss_log_post(struct loss_log *log, struct time_range *lost);

/* Call it regularly. What it cannot write is tried again next time. */
void loss_log_save(struct loss_log *log);
