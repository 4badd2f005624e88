#include "trial.h"

#include <stdlib.h>

#include "backlog.h"
#include "reloader.h"

#define PACED_WARM_UP_NS (2 * SECOND)
#define WARM_PACKETS_PER_FLOW 10

struct sample {
    uint64_t time_ns;
    uint64_t cpu_ns; /* the daemon's and the worker's */
    uint64_t missed;
    struct stats stats;
};

struct trial {
    struct testbed *testbed;
    const struct trial_plan *plan;
    struct measurement *result;
    struct sample start;
    struct sample period_start;
    struct sample latest;
    struct backlog_trend trend;
};

static void take_sample(const struct testbed *testbed, struct sample *sample)
{
    clockid_t worker_clock;
    pipeline_stats(testbed->pipeline, &sample->stats);
    sample->time_ns = clock_now();
    sample->missed = 0;
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        sample->missed += counter_get(&testbed->fake_ports[queue].missed);
    sample->cpu_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    if (clock_getcpuclockid(sample->stats.worker, &worker_clock) == 0)
        sample->cpu_ns += clock_read(worker_clock);
}

static uint64_t output_losses(const struct stats *stats)
{
    return stats_lost(stats) + sink_counts_lost(stats->tail);
}

static uint64_t losses(const struct stats *stats)
{
    return stats_dropped(stats) + stats->names[NAMES_SKIPPED] + stats->dedup[DEDUP_EVICTED] +
           output_losses(stats);
}

/* Until then the buffer soaks up whatever the later stages cannot take. */
static bool buffer_has_wrapped(const struct testbed *testbed, const struct stats *stats)
{
    return (double)(stats->received - stats_dropped(stats)) * testbed->scenario->frame_bytes >=
           (double)stats->buffer_bytes;
}

/* Until then packets enter the history, and none has its outcome. */
static bool history_is_steady(const struct stats *stats)
{
    return !stats->history_wanted_ns || stats->filtered || stats->kept > stats->in_flight;
}

static void warm_up(struct trial *trial)
{
    struct testbed *testbed = trial->testbed;
    const struct stats *stats = &trial->latest.stats;
    uint64_t flows =
        testbed->queues * flow_generator_size(&testbed->fake_ports->generator.flow_generator);
    /* A slow paced run could take minutes to wrap, and its rate is the pace in any case. */
    uint64_t warm_by_ns = isinf(trial->plan->load.mpps)
                              ? UINT64_MAX
                              : clock_now() + MIN(trial->plan->duration_ns, PACED_WARM_UP_NS);
    for (bool is_warm = false; !is_warm && testbed_watch(testbed);) {
        take_sample(testbed, &trial->latest);
        bool is_full = buffer_has_wrapped(testbed, stats) &&
                       stats->kept + stats->filtered >= WARM_PACKETS_PER_FLOW * flows;
        is_warm =
            (is_full || (clock_now() >= warm_by_ns && stats->received)) && history_is_steady(stats);
    }
}

/* A kept packet that was lost was not delivered, and takes its share of the rest with it. */
static double count_delivered(const struct stats *first, const struct stats *last)
{
    double kept = (double)(last->kept - first->kept);
    double lost = (double)MAX(stats_lost(last) - stats_lost(first),
                              sink_counts_lost(last->tail) - sink_counts_lost(first->tail));
    /* History puts off a packet's outcome, so there all that the buffer took counts. */
    double judged = last->history_wanted_ns
                        ? (double)(last->received - first->received) -
                              (double)(stats_dropped(last) - stats_dropped(first))
                        : kept + (double)(last->filtered - first->filtered);
    return judged * (kept > 0 ? MAX(1 - lost / kept, 0) : 1);
}

static enum outcome judge(const struct trial *trial, bool has_ended)
{
    const struct trial_plan *plan = trial->plan;
    double planned = plan->load.mpps / 1000 * (double)(plan->duration_ns * plan->periods);
    if (losses(&trial->latest.stats) > losses(&trial->start.stats))
        return OUTCOME_DROPPED;
    if ((double)(trial->latest.missed - trial->start.missed) > plan->missed_share * planned)
        return OUTCOME_MISSED;
    return (has_ended ? backlog_has_grown : backlog_has_run_away)(&trial->trend) ? OUTCOME_BACKLOG
                                                                                 : OUTCOME_PASSED;
}

static void run_period(struct trial *trial)
{
    struct measurement *result = trial->result;
    const struct sample *first = &trial->period_start;
    const struct sample *last = &trial->latest;
    trial->period_start = trial->latest;
    while (!result->outcome && last->time_ns - first->time_ns < trial->plan->duration_ns &&
           testbed_watch(trial->testbed)) {
        take_sample(trial->testbed, &trial->latest);
        backlog_trend_add(&trial->trend, &last->stats, last->time_ns);
        if (trial->plan->is_judged)
            result->outcome = judge(trial, false);
    }
    measurement_add_period(result, count_delivered(&first->stats, &last->stats),
                           last->time_ns - first->time_ns, last->cpu_ns - first->cpu_ns);
}

static void observe(const struct trial *trial, bool is_on)
{
    if (!trial->plan->is_observed)
        return;
    trial->testbed->stages_count = is_on;
    if (trial->plan->load.stamping == STAMPING_DUE)
        null_port_inspect(trial->testbed->null_port, is_on ? INSPECTION_LATENCY : INSPECTION_NONE);
}

static int measure(struct trial *trial, struct error *error)
{
    struct testbed *testbed = trial->testbed;
    const struct trial_plan *plan = trial->plan;
    const struct bench *bench = testbed->scenario->bench;
    struct measurement *result = trial->result;
    struct reloader reloader = {testbed->pipeline, bench->settings,
                                .interval_ns = bench->reload_ns};
    trial->trend = backlog_trend_start(
        &trial->start.stats, trial->start.time_ns, plan->duration_ns * plan->periods,
        bench->settings->flush_us * US, testbed->scenario->frame_bytes);
    if (plan->reloads && reloader_start(&reloader, error))
        return -1;
    observe(trial, true);
    while (testbed->is_running && !result->outcome && result->period_count < plan->periods)
        run_period(trial);
    observe(trial, false);
    result->missed = trial->latest.missed - trial->start.missed;
    result->history_reach_ns = trial->latest.stats.history_reach_ns;
    if (plan->is_judged && !result->outcome)
        result->outcome = judge(trial, true);
    int status = reloader_stop(&reloader, error);
    result->reloads = reloader.count;
    return status;
}

static int run(struct trial *trial, struct error *error)
{
    struct testbed *testbed = trial->testbed;
    struct measurement *result = trial->result;
    take_sample(testbed, &trial->latest);
    uint64_t lost_before = losses(&trial->latest.stats);
    testbed_offer(testbed, trial->plan->load);
    if (trial->plan->warms_up) {
        warm_up(trial);
        lost_before = losses(&trial->latest.stats);
    }
    take_sample(testbed, &trial->latest);
    trial->start = trial->latest;
    if (measure(trial, error))
        return -1;
    if (!testbed_pause(testbed))
        return fail(error, "the run ended early, so there is no result");
    /* An output may lose the trial's last packets only now. */
    take_sample(testbed, &trial->latest);
    result->dropped = losses(&trial->latest.stats) - lost_before;
    if (trial->plan->is_judged && result->dropped)
        result->outcome = OUTCOME_DROPPED;
    return 0;
}

int trial_run(struct testbed *testbed, const struct trial_plan *plan, struct measurement *result,
              struct error *error)
{
    struct trial *trial = allocate(sizeof *trial);
    trial->testbed = testbed;
    trial->plan = plan;
    trial->result = result;
    *result = (struct measurement){.offered_mpps = isinf(plan->load.mpps) ? 0 : plan->load.mpps};
    int status = run(trial, error);
    free(trial);
    return status;
}
