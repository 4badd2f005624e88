/* Keeps the state of all flows, and takes it through each burst. Datapath thread only, unless
 * noted; the thread pool helps with large bursts. */
#pragma once

#include "base/thread_pool.h"
#include "flow/burst.h"
#include "flow/table.h"

struct tracker;

/* With `exact`, which is for files, even which flows are evicted depends on nothing but the
 * packets. The thread pool may be NULL. Returns NULL on failure. */
struct tracker *tracker_new(uint64_t max_flows, bool exact, struct thread_pool *thread_pool,
                            struct error *error);
void tracker_free(struct tracker *tracker);

/* Any thread. */
uint64_t tracker_max_flows(const struct tracker *tracker);
uint64_t tracker_count(const struct tracker *tracker, enum flow_count kind);

/* Fills in what comes of the burst, moves its clock on, and adds to its history. */
void tracker_run(struct tracker *tracker, struct burst *burst);

/* Live only. Forgets a bounded number of idle flows. */
void tracker_sweep(struct tracker *tracker, uint64_t clock_ns,
                   const struct flow_timeouts *timeouts);
