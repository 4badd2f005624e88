#include "datapath/flows.h"

#include "datapath/history_release.h"

void flows_prepare(struct flows *flows, const struct worker_channel *live, uint64_t now_ns,
                   struct offer_terms *terms)
{
    uint64_t history_ns = 0;
    flows->clock.now_ns = now_ns;
    flows->plan = NULL;
    for (const struct worker_channel *each = live; each; each = each->next_live) {
        const struct policy *policy = each->policy;
        if (each != live && !each->unfinished_jobs)
            continue;
        if (policy->flows.stateful | policy->flows.splitting)
            flows->plan = &live->policy->flows;
        if (policy->memory.tracker)
            flows->memory.tracker = policy->memory.tracker;
        if (policy->memory.name_finder)
            flows->memory.name_finder = policy->memory.name_finder;
        if (policy->memory.dedup)
            flows->memory.dedup = policy->memory.dedup;
        if (policy->memory.balancer)
            flows->memory.balancer = policy->memory.balancer;
        terms->dedups |= policy->flows.dedup_ns != 0;
        terms->balances |= policy->flows.balances;
        terms->finds_names |= policy->flows.naming != 0;
        if (policy->memory.history)
            flows->memory.history = flows->history_queues.history = policy->memory.history;
        history_ns = MAX(history_ns, policy->flows.history_ns);
        /* Around a reload, any packet may have to wait in a history queue. */
        terms->holds_all |= each != live;
    }
    if (flows->memory.history) {
        flows->memory.history->length_ns = history_ns;
        terms->holds_all |= history_queues_arrange(&flows->history_queues, live);
    }
    terms->has_history = flows->history_queues.used;
    terms->tracks_flows = flows->plan || terms->has_history;
    terms->uses_packet_time = flows->clock.uses_packet_time;
}

static enum progress tend_history(struct flows *flows, enum progress progress,
                                  const struct backpressure *backpressure,
                                  struct thread_pool *thread_pool, struct counters *counters)
{
    const struct flow_clock *clock = &flows->clock;
    struct history_ring *history = flows->memory.history;
    bool has_ended = progress == PROGRESS_ENDED;
    counter_add(&counters->filtered, history_settle(history, clock->time_ns, clock->stamp_count,
                                                    has_ended || !history->length_ns));
    struct history_release release = {history, backpressure, thread_pool,
                                      clock->uses_packet_time ? 0 : clock->time_ns};
    for (uint64_t slots = flows->history_queues.used; slots;) {
        struct history_queue *queue = flows->history_queues.list[take_lowest_bit(&slots)];
        queue->length_ns = has_ended ? 0 : queue->length_ns;
        enum history_queue_state state = history_release(&release, queue);
        if (state == HISTORY_QUEUE_MORE)
            progress = PROGRESS_MORE;
        else if (state == HISTORY_QUEUE_FULL && progress != PROGRESS_MORE &&
                 !backpressure->given_up)
            progress = PROGRESS_HOLDING;
    }
    if (progress == PROGRESS_ENDED)
        history_queues_clear(&flows->history_queues);
    return progress;
}

enum progress flows_tend(struct flows *flows, uint64_t horizon_ns, enum progress progress,
                         const struct backpressure *backpressure, struct thread_pool *thread_pool,
                         struct counters *counters)
{
    struct flow_clock *clock = &flows->clock;
    if (flows->memory.tracker && !clock->uses_packet_time) {
        if (horizon_ns != UINT64_MAX)
            clock->time_ns = flow_clock_read(clock, clock->time_ns, horizon_ns);
        tracker_sweep(flows->memory.tracker, clock->time_ns,
                      flows->plan ? &flows->plan->timeouts : &(struct flow_timeouts){0});
    }
    /* A file's orphans expire only when they are looked at, by its own times. */
    uint64_t orphans_ns = clock->uses_packet_time ? 0 : clock->time_ns;
    if (flows->memory.tracker)
        counter_add(&counters->filtered,
                    tracker_settle_orphans(flows->memory.tracker,
                                           progress == PROGRESS_ENDED ? UINT64_MAX : orphans_ns,
                                           flows->plan));
    return flows->memory.history
               ? tend_history(flows, progress, backpressure, thread_pool, counters)
               : progress;
}
