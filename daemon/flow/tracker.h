/* Keeps the state of all flows, and takes it through each burst. Datapath thread only, unless
 * noted; the thread pool helps with large bursts. */
#pragma once

#include "base/thread_pool.h"
#include "flow/clock.h"
#include "flow/pick.h"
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

/* Revises a trimmed burst's verdicts, until the next run. Packets that are only counted lose
 * theirs, and those that a rule wants for their flow's sake get one, with a pick. It also moves the
 * clock on and adds to the history, which may be NULL. Returns how many packets are left to be
 * counted later: those that it added there, and other orphans. Live, while `is_overloaded`, new
 * gaps in TCP streams are given up. */
uint32_t tracker_run(struct tracker *tracker, struct burst *burst, struct flow_clock *clock,
                     struct history_ring *history, bool is_overloaded);

/* Told of each flow that a rule has begun to follow. It may have had no packet. */
typedef void flow_listener(void *context, const struct flow *flow);

/* Live, between bursts. Has a rule follow the flow with that key, in every scope in which it is
 * known; if there is none, in no scope. */
void tracker_follow(struct tracker *tracker, const struct flow_key *key,
                    const struct flow_plan *plan, unsigned rule, uint64_t clock_ns,
                    flow_listener *listener, void *context);

/* As orphans_settle. */
uint64_t tracker_settle_orphans(struct tracker *tracker, uint64_t clock_ns,
                                const struct flow_plan *plan);

/* Live only. Forgets a bounded number of idle flows. */
void tracker_sweep(struct tracker *tracker, uint64_t clock_ns,
                   const struct flow_timeouts *timeouts);

/* Whether such a burst is large enough that tracker_run wakes the helpers. */
bool tracker_is_helped(const struct burst *burst);
