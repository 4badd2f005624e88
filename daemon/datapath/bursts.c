#include "datapath/bursts.h"

#include "base/clock.h"
#include "datapath/history_replay.h"

#define LOOK_AHEAD 8

struct step {
    struct bursts *bursts;
    struct merge *merge;
    struct outlets *outlets;
    bool tracks;
    bool holds_all; /* around a reload, any packet may have to wait in a history queue */
    unsigned in_state[RX_QUEUE_ENDED + 1];
    enum rx_queue_state limit; /* of the receive queue that sets the horizon */
};

/* Returns whether any worker instance that can still yield packets has flows. */
static bool take_stock(struct step *step)
{
    struct bursts *bursts = step->bursts;
    const struct worker_instance *live = *step->outlets->live;
    uint64_t history_ns = 0;
    bool has_flows = false;
    for (const struct worker_instance *each = live; each; each = each->next_live) {
        const struct ruleset *ruleset = each->ruleset;
        if (each != live && !each->unfinished_jobs)
            continue;
        has_flows |= ruleset->flows.stateful != 0;
        history_ns = MAX(history_ns, ruleset->flows.history_ns);
        step->holds_all |= each != live;
        if (ruleset->memory.tracker)
            bursts->tracker = ruleset->memory.tracker;
        if (ruleset->memory.history)
            bursts->burst.history = bursts->history_queues.history = ruleset->memory.history;
    }
    if (bursts->burst.history) {
        bursts->burst.history->length_ns = history_ns;
        step->holds_all |= history_queues_arrange(&bursts->history_queues, live);
    }
    return has_flows;
}

static void prepare_views(const struct step *step, struct run *run)
{
    struct block_view *end = run->views + run->view_count;
    for (struct block_view *view = run->views; view < end; view++) {
        view->is_held = step->bursts->history_queues.used &&
                        (step->holds_all || view->plan->held_ports >> view->port & 1);
        if (step->bursts->own_time) {
            view->first_ns += view->clock_offset;
            view->clock_offset = 0;
        }
    }
    run->last_ns = run->count ? end[-1].times[end[-1].end - 1] - end[-1].clock_offset : 0;
}

/* Returns whether any packet is due. The receive queue that sets the horizon gives all that it has
 * offered, even if its times are out of order. */
static bool gather(struct step *step, uint64_t now_ns)
{
    struct bursts *bursts = step->bursts;
    struct burst *burst = &bursts->burst;
    const struct merge *merge = step->merge;
    burst->views = bursts->views;
    burst->run_count = merge->rx_queue_count;
    burst->horizon_ns = UINT64_MAX;
    burst->own_time = bursts->own_time;
    burst->now_ns = now_ns;
    step->limit = RX_QUEUE_ENDED;
    for (size_t i = 0; i < merge->rx_queue_count; i++) {
        struct run *run = &burst->runs[i];
        uint64_t earliest_ns;
        run->views = bursts->views + i * RUN_VIEWS;
        enum rx_queue_state state = rx_queue_offer(&merge->rx_queues[i], step->outlets->counters,
                                                   BURST_PACKETS / merge->rx_queue_count, run,
                                                   bursts->origins + i * RUN_VIEWS, &earliest_ns);
        prepare_views(step, run);
        earliest_ns = MAX(merge_stop_waiting(merge, state, earliest_ns, now_ns), run->last_ns);
        step->in_state[run->count ? RX_QUEUE_READY : state]++;
        if (earliest_ns < burst->horizon_ns) {
            burst->horizon_ns = earliest_ns;
            step->limit = state;
        }
    }
    bool is_due = false;
    for (struct run *run = burst->runs; run < burst->runs + burst->run_count; run++) {
        while (run->last_ns > burst->horizon_ns && run->view_count &&
               run->views[run->view_count - 1].first_ns > burst->horizon_ns)
            run->count = run->views[--run->view_count].before;
        is_due |= run->count != 0;
    }
    return is_due;
}

PREFETCHING void ask_for_packets(const struct burst *burst, uint32_t next)
{
    if (next + 2 * LOOK_AHEAD < burst->pick_count) {
        const struct pick *pick = burst->picks[next + 2 * LOOK_AHEAD];
        __builtin_prefetch(&burst->views[pick->view].infos[pick->index]);
        __builtin_prefetch(&burst->views[pick->view].times[pick->index]);
    }
    if (next + LOOK_AHEAD < burst->pick_count) {
        const struct pick *pick = burst->picks[next + LOOK_AHEAD];
        __builtin_prefetch(pick->held ? (const void *)history_at(burst->history, pick->held)
                                      : view_packet(&burst->views[pick->view], pick->index).data);
    }
}

static void deliver(struct step *step)
{
    const struct burst *burst = &step->bursts->burst;
    struct outlets *outlets = step->outlets;
    uint32_t filtered = burst->packet_count - burst->held_count;
    outlets->history = burst->history;
    for (uint32_t i = 0; i < burst->pick_count; i++) {
        const struct pick *pick = burst->picks[i];
        const struct block_view *view = &burst->views[pick->view];
        const struct origin *origin = &step->bursts->origins[pick->view];
        struct kept kept = {view_packet(view, pick->index), pick->rules, pick->index,
                            view->infos[pick->index].send_to};
        ask_for_packets(burst, i);
        merge_note_time(step->merge, outlets->counters, kept.packet.time_ns - view->clock_offset);
        const struct ruleset *ruleset = origin->job->instance->ruleset;
        if (view->plan->choosing)
            outlets_watch_kernels(ruleset, view, &kept);
        for (uint64_t rules = pick->held ? pick->begun & view->plan->replaying : 0; rules;)
            history_replay_flow(outlets, ruleset, take_lowest_bit(&rules), pick);
        enum outcome outcome = outlets_take(outlets, origin, &kept, pick);
        if (outcome != OUTCOME_OPEN && pick->held)
            history_decide(burst->history, pick->held, outcome);
        else if (outcome != OUTCOME_OPEN)
            filtered--;
    }
    counter_add(&outlets->counters->filtered, filtered);
}

/* A file waits for its sinks, as ever. */
static enum history_queue_state release(struct step *step, struct history_queue *history_queue)
{
    const struct burst *burst = &step->bursts->burst;
    struct outlets *outlets = step->outlets;
    for (uint64_t start_ns = 0;;) {
        enum history_queue_state state = history_queue_release(
            history_queue, burst->history, step->bursts->own_time ? 0 : burst->clock_ns);
        if (state != HISTORY_QUEUE_URGENT)
            return state;
        if (!outlets->blocking || *outlets->given_up) {
            history_queue_lose_one(history_queue,
                                   outlets->blocking ? LOSS_SHUTDOWN : LOSS_QUEUE_FULL);
            continue;
        }
        start_ns = start_ns ? start_ns : clock_now();
        clock_sleep(20 * US + clock_backoff(clock_now() - start_ns, MS));
        outlets_push(outlets, false);
    }
}

/* Returns what the history queues call for, or `result` if that is more pressing. */
static enum merge_result tend_history(struct step *step, enum merge_result result)
{
    struct bursts *bursts = step->bursts;
    struct history_ring *history = bursts->burst.history;
    bool has_ended = result == MERGE_ENDED;
    counter_add(&step->outlets->counters->filtered,
                history_settle(history, bursts->burst.clock_ns, bursts->burst.stamp_count,
                               has_ended || !history->length_ns));
    for (uint64_t slots = bursts->history_queues.used; slots;) {
        struct history_queue *history_queue = bursts->history_queues.list[take_lowest_bit(&slots)];
        history_queue->length_ns = has_ended ? 0 : history_queue->length_ns;
        enum history_queue_state state = release(step, history_queue);
        if (state == HISTORY_QUEUE_MORE)
            result = MERGE_MORE;
        else if (state == HISTORY_QUEUE_FULL && result != MERGE_MORE && !*step->outlets->given_up)
            result = MERGE_HOLDING;
    }
    if (result == MERGE_ENDED)
        history_queues_clear(&bursts->history_queues);
    return result;
}

static enum merge_result run_burst(struct step *step, uint64_t now_ns)
{
    struct bursts *bursts = step->bursts;
    struct burst *burst = &bursts->burst;
    bool is_due = gather(step, now_ns);
    step->outlets->event_rate.now_ns = now_ns;
    bursts->is_behind = false;
    if (is_due && step->tracks) {
        tracker_run(bursts->tracker, burst);
        deliver(step);
    } else if (is_due) {
        burst_take(burst);
        bursts->is_behind = convoy_run(&bursts->convoy, burst, bursts->origins, step->merge,
                                       step->outlets) >= MERGE_STEP_PACKETS;
    }
    outlets_flush(step->outlets);
    for (unsigned i = 0; i < step->merge->rx_queue_count; i++) {
        rx_queue_pass(&step->merge->rx_queues[i], is_due ? burst->runs[i].taken : 0,
                      &step->outlets->event_rate);
        rx_queue_release(&step->merge->rx_queues[i]);
    }
    if (!bursts->own_time && burst->horizon_ns != UINT64_MAX)
        burst->clock_ns = burst_time(burst, burst->clock_ns, burst->horizon_ns);
    return is_due                                                            ? MERGE_MORE
           : step->in_state[RX_QUEUE_ENDED] == step->merge->rx_queue_count   ? MERGE_ENDED
           : step->in_state[RX_QUEUE_READY] && step->limit == RX_QUEUE_QUIET ? MERGE_HOLDING
                                                                             : MERGE_IDLE;
}

enum merge_result bursts_step(struct bursts *bursts, struct merge *merge, struct outlets *outlets,
                              uint64_t now_ns)
{
    struct step step = {bursts, merge, .outlets = outlets};
    bool has_flows = take_stock(&step);
    step.tracks = has_flows || bursts->history_queues.used;
    enum merge_result result;
    if (step.tracks || (bursts->is_behind && convoy_prepare(&bursts->convoy, outlets, now_ns)))
        result = run_burst(&step, now_ns);
    else
        bursts->is_behind = (result = merge_step(merge, outlets, now_ns)) == MERGE_MORE;
    if (bursts->tracker && !bursts->own_time)
        tracker_sweep(bursts->tracker, bursts->burst.clock_ns,
                      has_flows ? &(*outlets->live)->ruleset->flows.timeouts
                                : &(struct flow_timeouts){0});
    return bursts->burst.history ? tend_history(&step, result) : result;
}
