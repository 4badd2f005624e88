/* The flow table, the history and the other stages' memory, which outlast any rules. Each is made
 * when rules first need it, and keeps its size from then on. */
#pragma once

#include "flow/balancer.h"
#include "flow/dedup.h"
#include "flow/history.h"
#include "flow/names/finder.h"
#include "flow/tracker.h"

/* Each may be NULL. */
struct flow_memory {
    struct tracker *tracker;
    struct history_ring *history;
    struct name_finder *name_finder;
    struct dedup *dedup;
    struct balancer *balancer;
};

/* Adds what the plan needs and it lacks. On failure, what it has added stays. */
int flow_memory_provide(struct flow_memory *memory, const struct flow_plan *plan,
                        const struct settings *settings, unsigned queue_count,
                        struct thread_pool *thread_pool, struct error *error);

/* Frees those that `spared` does not have. */
void flow_memory_release(struct flow_memory memory, struct flow_memory spared);
