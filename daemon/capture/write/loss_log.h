/* Gathers a stripe's losses for store/losses.h. The first stripe's log also has those that came
 * before any stripe had the packets. The stripe's thread, unless noted. */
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
    const struct encoding *encoding; /* for its supply and its sink */
    unsigned stripe;
    struct losses unsaved;
    counter unsaved_from_ns; /* any thread: the oldest of those; or 0 */
    bool has_warned;
    uint64_t early[EARLY_CAUSES]; /* the counts when it last looked */
    uint64_t marks_ns[2];         /* when it did so, a second or more apart */

    /* The datapath's. */
    struct time_range refused CACHE_ALIGNED; /* by the last commit: lost, or to be tried again */
    uint64_t dated_count;                    /* of the sink's losses */
    struct time_range unposted;

    /* The datapath's, until it sets `is_posted`; and then the thread's, until it clears that. */
    struct time_range posted;
    atomic_bool is_posted;
};

/* Before the thread starts. Both must outlive it. */
void loss_log_open(struct loss_log *log, const struct capture_settings *capture,
                   const struct encoding *encoding, unsigned stripe);

void loss_log_add(struct loss_log *log, const char *cause, struct time_range lost);

/* The datapath, on the first stripe's log: after each commit, with the packets that found no room;
 * and regularly, to pass on those that its caller has since counted as lost. */
void loss_log_refuse(struct loss_log *log, struct time_range refused);
void loss_log_post(struct loss_log *log);

/* Call it regularly. What it cannot write is tried again next time. */
void loss_log_save(struct loss_log *log);

/* The last time, once the datapath has let go. */
void loss_log_close(struct loss_log *log);
