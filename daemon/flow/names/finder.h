/* Finds the host names that a worker cannot: those that span packets, or are encrypted or
 * compressed. Datapath thread only, unless noted; the thread pool helps with large bursts.
 *
 * A packet is read only if its name hash says so, or its sender is remembered. All others cost one
 * bit's test. */
#pragma once

#include "base/thread_pool.h"
#include "block/burst.h"
#include "stats/counters.h"

struct name_finder;

/* Live, reading must not be why other rules lose packets. While this says that the datapath is
 * behind, the finder keeps to a share of the time, and skips the packets that are left. */
struct lag_gauge {
    bool (*is_behind)(void *context); /* any thread */
    void *context;
};

/* With `exact`, which is for files, it skips nothing, and even what it forgets depends on nothing
 * but the packets. The thread pool may be NULL. */
struct name_finder *name_finder_new(bool exact, struct thread_pool *thread_pool);

/* Accepts NULL. */
void name_finder_free(struct name_finder *finder);

/* Any thread. */
uint64_t name_finder_count(const struct name_finder *finder, enum name_count kind);

/* Adds to a trimmed burst's verdicts, and gives its views their finds, until the next run. */
void name_finder_run(struct name_finder *finder, struct burst *burst, struct lag_gauge lag_gauge);
