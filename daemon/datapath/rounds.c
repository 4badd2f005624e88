#include "datapath/rounds.h"

#include "base/clock.h"
#include "datapath/history_replay.h"

#define LOOK_AHEAD 8

struct step {
    struct rounds *rounds;
    struct merge *merge;
    struct outlets *outlets;
    bool tracks;
    bool holds_all; /* around a reload, any packet may have to wait in a delay */
    unsigned in_state[RX_QUEUE_ENDED + 1];
    enum rx_queue_state limit; /* of the receive queue that sets the horizon */
};

/* Returns whether any generation that can still yield packets has flows. */
static bool take_stock(struct step *step)
{
    struct rounds *rounds = step->rounds;
    const struct generation *live = *step->outlets->live;
    uint64_t history_ns = 0;
    bool has_flows = false;
    for (const struct generation *each = live; each; each = each->next_live) {
        const struct ruleset *ruleset = each->ruleset;
        if (each != live && !each->unfinished_jobs)
            continue;
        has_flows |= ruleset->flows.claiming != 0;
        history_ns = MAX(history_ns, ruleset->flows.history_ns);
        step->holds_all |= each != live;
        if (ruleset->memory.tracker)
            rounds->tracker = ruleset->memory.tracker;
        if (ruleset->memory.history)
            rounds->round.history = rounds->delays.history = ruleset->memory.history;
    }
    if (rounds->round.history) {
        rounds->round.history->length_ns = history_ns;
        step->holds_all |= delays_arrange(&rounds->delays, live);
    }
    return has_flows;
}

static void prepare_spans(const struct step *step, struct run *run)
{
    struct span *end = run->spans + run->span_count;
    for (struct span *span = run->spans; span < end; span++) {
        span->is_held = step->rounds->delays.used &&
                        (step->holds_all || span->plan->held_ports >> span->port & 1);
        if (step->rounds->own_time) {
            span->first_ns += span->clock_offset;
            span->clock_offset = 0;
        }
    }
    run->last_ns = run->count ? end[-1].times[end[-1].end - 1] - end[-1].clock_offset : 0;
}

/* Returns whether any packet is due. The receive queue that sets the horizon gives all that it has
 * offered, even if its times are out of order. */
static bool gather(struct step *step, uint64_t now_ns)
{
    struct rounds *rounds = step->rounds;
    struct round *round = &rounds->round;
    const struct merge *merge = step->merge;
    round->spans = rounds->spans;
    round->run_count = merge->rx_queue_count;
    round->horizon_ns = UINT64_MAX;
    round->own_time = rounds->own_time;
    round->now_ns = now_ns;
    step->limit = RX_QUEUE_ENDED;
    for (size_t i = 0; i < merge->rx_queue_count; i++) {
        struct run *run = &round->runs[i];
        uint64_t earliest_ns;
        run->spans = rounds->spans + i * RUN_SPANS;
        enum rx_queue_state state = rx_queue_offer(&merge->rx_queues[i], step->outlets->counters,
                                                   ROUND_PACKETS / merge->rx_queue_count, run,
                                                   rounds->origins + i * RUN_SPANS, &earliest_ns);
        prepare_spans(step, run);
        earliest_ns = MAX(merge_stop_waiting(merge, state, earliest_ns, now_ns), run->last_ns);
        step->in_state[run->count ? RX_QUEUE_READY : state]++;
        if (earliest_ns < round->horizon_ns) {
            round->horizon_ns = earliest_ns;
            step->limit = state;
        }
    }
    bool is_due = false;
    for (struct run *run = round->runs; run < round->runs + round->run_count; run++) {
        while (run->last_ns > round->horizon_ns && run->span_count &&
               run->spans[run->span_count - 1].first_ns > round->horizon_ns)
            run->count = run->spans[--run->span_count].before;
        is_due |= run->count != 0;
    }
    return is_due;
}

PREFETCHING void ask_for_packets(const struct round *round, uint32_t next)
{
    if (next + 2 * LOOK_AHEAD < round->pick_count) {
        const struct pick *pick = round->picks[next + 2 * LOOK_AHEAD];
        __builtin_prefetch(&round->spans[pick->span].infos[pick->index]);
        __builtin_prefetch(&round->spans[pick->span].times[pick->index]);
    }
    if (next + LOOK_AHEAD < round->pick_count) {
        const struct pick *pick = round->picks[next + LOOK_AHEAD];
        __builtin_prefetch(pick->held ? (const void *)history_at(round->history, pick->held)
                                      : span_packet(&round->spans[pick->span], pick->index).data);
    }
}

static void deliver(struct step *step)
{
    const struct round *round = &step->rounds->round;
    struct outlets *outlets = step->outlets;
    uint32_t filtered = round->packet_count - round->held_count;
    outlets->history = round->history;
    for (uint32_t i = 0; i < round->pick_count; i++) {
        const struct pick *pick = round->picks[i];
        const struct span *span = &round->spans[pick->span];
        const struct origin *origin = &step->rounds->origins[pick->span];
        struct kept kept = {span_packet(span, pick->index), pick->rules, pick->index,
                            span->infos[pick->index].send_to};
        ask_for_packets(round, i);
        merge_note_time(step->merge, outlets->counters, kept.packet.time_ns - span->clock_offset);
        const struct ruleset *ruleset = origin->job->generation->ruleset;
        if (span->plan->choosing)
            outlets_watch_kernels(ruleset, span, &kept);
        for (uint64_t rules = pick->held ? pick->begun & span->plan->replaying : 0; rules;)
            history_replay_flow(outlets, ruleset, take_lowest_bit(&rules), pick);
        enum outcome outcome = outlets_take(outlets, origin, &kept, pick);
        if (outcome != OUTCOME_OPEN && pick->held)
            history_decide(round->history, pick->held, outcome);
        else if (outcome != OUTCOME_OPEN)
            filtered--;
    }
    counter_add(&outlets->counters->filtered, filtered);
}

/* A file waits for its destinations, as ever. */
static enum delay_state release(struct step *step, struct delay *delay)
{
    const struct round *round = &step->rounds->round;
    struct outlets *outlets = step->outlets;
    for (uint64_t start_ns = 0;;) {
        enum delay_state state =
            delay_release(delay, round->history, step->rounds->own_time ? 0 : round->clock_ns);
        if (state != DELAY_URGENT)
            return state;
        if (!outlets->patient || *outlets->given_up) {
            delay_lose_one(delay, outlets->patient ? LOSS_SHUTDOWN : LOSS_QUEUE_FULL);
            continue;
        }
        start_ns = start_ns ? start_ns : clock_now();
        clock_sleep(20 * US + clock_backoff(clock_now() - start_ns, MS));
        outlets_push(outlets, false);
    }
}

/* Returns what the delays call for, or `result` if that is more pressing. */
static enum merge_result tend_history(struct step *step, enum merge_result result)
{
    struct rounds *rounds = step->rounds;
    struct history_ring *history = rounds->round.history;
    bool has_ended = result == MERGE_ENDED;
    counter_add(&step->outlets->counters->filtered,
                history_settle(history, rounds->round.clock_ns, rounds->round.stamp_count,
                               has_ended || !history->length_ns));
    for (uint64_t slots = rounds->delays.used; slots;) {
        struct delay *delay = rounds->delays.list[take_lowest_bit(&slots)];
        delay->length_ns = has_ended ? 0 : delay->length_ns;
        enum delay_state state = release(step, delay);
        if (state == DELAY_MORE)
            result = MERGE_MORE;
        else if (state == DELAY_FULL && result != MERGE_MORE && !*step->outlets->given_up)
            result = MERGE_HOLDING;
    }
    if (result == MERGE_ENDED)
        delays_clear(&rounds->delays);
    return result;
}

static enum merge_result run_round(struct step *step, uint64_t now_ns)
{
    struct rounds *rounds = step->rounds;
    struct round *round = &rounds->round;
    bool is_due = gather(step, now_ns);
    step->outlets->event_rate.now_ns = now_ns;
    rounds->is_behind = false;
    if (is_due && step->tracks) {
        tracker_run(rounds->tracker, round);
        deliver(step);
    } else if (is_due) {
        round_take(round);
        rounds->is_behind = convoy_run(&rounds->convoy, round, rounds->origins, step->merge,
                                       step->outlets) >= MERGE_STEP_PACKETS;
    }
    outlets_flush(step->outlets);
    for (unsigned i = 0; i < step->merge->rx_queue_count; i++) {
        rx_queue_pass(&step->merge->rx_queues[i], is_due ? round->runs[i].taken : 0,
                      &step->outlets->event_rate);
        rx_queue_release(&step->merge->rx_queues[i]);
    }
    if (!rounds->own_time && round->horizon_ns != UINT64_MAX)
        round->clock_ns = round_time(round, round->clock_ns, round->horizon_ns);
    return is_due                                                            ? MERGE_MORE
           : step->in_state[RX_QUEUE_ENDED] == step->merge->rx_queue_count   ? MERGE_ENDED
           : step->in_state[RX_QUEUE_READY] && step->limit == RX_QUEUE_QUIET ? MERGE_HOLDING
                                                                             : MERGE_IDLE;
}

enum merge_result rounds_step(struct rounds *rounds, struct merge *merge, struct outlets *outlets,
                              uint64_t now_ns)
{
    struct step step = {rounds, merge, .outlets = outlets};
    bool has_flows = take_stock(&step);
    step.tracks = has_flows || rounds->delays.used;
    enum merge_result result;
    if (step.tracks || (rounds->is_behind && convoy_prepare(&rounds->convoy, outlets, now_ns)))
        result = run_round(&step, now_ns);
    else
        rounds->is_behind = (result = merge_step(merge, outlets, now_ns)) == MERGE_MORE;
    if (rounds->tracker && !rounds->own_time)
        tracker_sweep(rounds->tracker, rounds->round.clock_ns,
                      has_flows ? &(*outlets->live)->ruleset->flows.timeouts
                                : &(struct flow_timeouts){0});
    return rounds->round.history ? tend_history(&step, result) : result;
}
