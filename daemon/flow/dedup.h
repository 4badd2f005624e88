/* Leaves out the packets that are copies of recent ones. Datapath thread only, unless noted; the
 * thread pool helps with large bursts.
 *
 * A copy may meet a rule that the packet before it did not, by its tag or its port. So each digest
 * is remembered with the rules that have had it, and a copy goes on for the others alone. */
#pragma once

#include "base/thread_pool.h"
#include "block/burst.h"
#include "stats/counters.h"

struct dedup;

/* Its memory suits that time, and never grows. With `exact`, which is for files, even what it
 * forgets depends on nothing but the packets. The thread pool may be NULL. */
struct dedup *dedup_new(uint64_t window_ns, bool exact, struct thread_pool *thread_pool);

/* Accepts NULL. */
void dedup_free(struct dedup *dedup);

/* Any thread. */
uint64_t dedup_count(const struct dedup *dedup, enum dedup_count kind);

/* Takes the copies' verdicts, flow hashes and name hashes from a trimmed burst. Views that have
 * copies which go on get their `earlier`, until the next run. */
void dedup_run(struct dedup *dedup, struct burst *burst);
