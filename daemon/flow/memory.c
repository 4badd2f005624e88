#include "flow/memory.h"

int flow_memory_provide(struct flow_memory *memory, const struct flow_plan *plan,
                        const struct settings *settings, unsigned queue_count,
                        struct thread_pool *thread_pool, struct error *error)
{
    bool is_live = !settings->input;
    if (plan->stateful && !memory->tracker &&
        !(memory->tracker = tracker_new(settings->max_flows, !is_live, thread_pool, error)))
        return -1;
    if (plan->replaying && !memory->history &&
        !(memory->history =
              history_new(settings->history_buffer_bytes, queue_count * RUN_BYTES, is_live, error)))
        return -1;
    const char *key =
        plan->stateful && tracker_max_flows(memory->tracker) != settings->max_flows ? "max_flows"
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
}
