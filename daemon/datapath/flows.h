/* The datapath's use of the flow table and the history, which outlast any rules. Datapath thread
 * only. */
#pragma once

#include "base/thread_pool.h"
#include "datapath/backpressure.h"
#include "datapath/gather.h"
#include "datapath/history_queue.h"

struct flows {
    struct flow_memory memory; /* as far as any policy has had them */
    struct flow_clock clock;
    struct history_queues history_queues;
    const struct flow_plan *plan; /* the newest; NULL while no rule has flows */
};

/* Before each burst. Follows the policies that can still yield packets, and says what they need. */
void flows_prepare(struct flows *flows, const struct worker_channel *live, uint64_t now_ns,
                   struct offer_terms *terms);

/* After each burst, empty or not. Forgets idle flows, and sends and counts what the history has
 * held for long enough. Returns what that calls for, or `progress` if that is more pressing. */
enum progress flows_tend(struct flows *flows, uint64_t horizon_ns, enum progress progress,
                         const struct backpressure *backpressure, struct thread_pool *thread_pool,
                         struct counters *counters);
