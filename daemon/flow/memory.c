#include "flow/memory.h"

#include "config/run_policy.h"

int flow_memory_provide(struct flow_memory *memory, const struct flow_plan *plan,
                        const struct settings *settings, unsigned queue_count,
                        struct thread_pool *thread_pool, struct error *error)
{
    struct run_policy run = run_policy_of(settings);
    bool tracks = plan->stateful | plan->splitting;
    if (plan->naming && !memory->name_finder)
        memory->name_finder = name_finder_new(run.uses_packet_time, thread_pool);
    if (plan->dedup_ns && !memory->dedup)
        memory->dedup = dedup_new(plan->dedup_ns, run.uses_packet_time, thread_pool);
    if (plan->balances && !memory->balancer)
        memory->balancer = balancer_new(thread_pool);
    if (tracks && !memory->tracker &&
        !(memory->tracker =
              tracker_new(settings->max_flows, run.uses_packet_time, thread_pool, error)))
        return -1;
    if (plan->replaying && !memory->history &&
        !(memory->history = history_new(settings->history_buffer_bytes, queue_count * RUN_BYTES,
                                        !run.is_blocking, error)))
        return -1;
    const char *key =
        tracks && tracker_max_flows(memory->tracker) != settings->max_flows ? "max_flows"
        : plan->replaying && memory->history->size_bytes != settings->history_buffer_bytes
            ? "history_buffer"
            : NULL;
    return key ? fail_usage(error, "a change to \"%s\" needs a restart, now that it is in use", key)
               : 0;
}

void flow_memory_release(struct flow_memory memory, struct flow_memory spared)
{
    if (!spared.tracker)
        tracker_free(memory.tracker);
    if (!spared.history)
        history_free(memory.history);
    if (!spared.name_finder)
        name_finder_free(memory.name_finder);
    if (!spared.dedup)
        dedup_free(memory.dedup);
    if (!spared.balancer)
        balancer_free(memory.balancer);
}
