/* Gathers a service's losses for store/losses.h: those of a capture's stripes, and those before
 * them that may have been meant for it. Any stripe's thread, unless noted, so one that hangs hides
 * none. */
#pragma once

#include <pthread.h>

#include "capture/store/disk_guard.h"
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
    struct supply supply;
    const struct sink *sink;

    pthread_mutex_t lock;
    struct losses unsaved;   /* under that */
    counter unsaved_from_ns; /* any thread: the oldest of those, or of those being saved; or 0 */

    pthread_mutex_t saving; /* for the next four */
    struct disk_guard guard;
    bool has_warned;
    uint64_t early[EARLY_CAUSES]; /* the counts when it last looked */
    uint64_t marks_ns[2];         /* when it did so, a second or more apart */

    /* The datapath's. */
    struct time_range refused CACHE_ALIGNED; /* by the last commit: lost, or to be tried again */
    uint64_t dated_count;                    /* of the sink's losses */
    struct time_range unposted;

    /* The datapath's, until it sets `is_posted`; and then a saving thread's, until it clears that.
     */
    struct time_range posted;
    atomic_bool is_posted;
};

/* Before the threads start. The capture and the sink must outlive it. */
void loss_log_open(struct loss_log *log, const struct capture_settings *capture,
                   const struct supply *supply, const struct sink *sink);
void loss_log_clear(struct loss_log *log);

void loss_log_add(struct loss_log *log, const char *cause, struct time_range lost);

/* Once a reload has closed the same capture's earlier writer, whose files may be out of reach. */
void loss_log_succeed(struct loss_log *log, const struct loss_log *earlier);

/* The datapath: after each commit, with the packets that found no room;
 * and regularly, to pass on those that its caller has since counted as lost. */
void loss_log_refuse(struct loss_log *log, struct time_range refused);
void loss_log_post(struct loss_log *log);

/* Call it regularly. What it cannot write is tried again next time. */
void loss_log_save(struct loss_log *log);

/* The last time, once the datapath has let go. With stripes, any thread. */
void loss_log_close(struct loss_log *log);
