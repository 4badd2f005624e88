/* One measured run of the real pipeline. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/no_fork.h"
#include "contenders.h"
#include "reloader.h"

#define PACED_WARM_UP_NS (2 * SECOND)
#define WARM_PACKETS_PER_FLOW 10

struct run {
    const struct bench *bench;
    struct report *report;
    char *temporary;
    struct pipeline *pipeline;
    struct fake_port *fake_ports;
    struct reloader reloader;
    struct stopwatch stopwatch;
    struct stages *stages; /* or NULL */
};

struct sample {
    uint64_t time_ns;
    uint64_t cpu_ns; /* the daemon's and the worker's */
    struct stats stats;
};

static int add_capture(struct run *run, struct error *error)
{
    const struct bench *bench = run->bench;
    if (!bench->output && !(run->temporary = temporary_file(error)))
        return -1;
    struct capture_settings *capture = settings_add_capture(
        bench->settings, "output", bench->output ? bench->output : run->temporary, error);
    if (capture)
        capture->preserving = bench->indexes && bench->output;
    return capture ? 0 : -1;
}

static int set_up(struct run *run, const struct scenario *scenario, struct error *error)
{
    const struct bench *bench = run->bench;
    bench->settings->service = bench->reload_ns;
    scenario_add_ports(scenario, run->report->queues, 0);
    if ((!bench->forwards && add_capture(run, error)) ||
        !(run->pipeline = pipeline_open(bench->settings, NULL, error)))
        return -1;
    for (unsigned queue = 0; queue < run->report->queues; queue++) {
        run->fake_ports[queue].rx_ring = pipeline_rx_ring(run->pipeline, queue);
        if (scenario_attach(scenario, &run->fake_ports[queue], queue, run->report, error))
            return -1;
    }
    if (report_has_latency(run->report) &&
        stopwatch_attach(&run->stopwatch, (unsigned)MAX(bench->transmit_queues, 1), error))
        return -1;
    if (bench->profiles) {
        run->stages = stages_new(&run->stopwatch.is_running);
        pipeline_observe(run->pipeline, &run->stages->observer);
    }
    return pipeline_start(run->pipeline, error);
}

/* Until then the arena soaks up whatever the later stages cannot take. */
static bool arena_has_wrapped(const struct run *run)
{
    for (unsigned queue = 0; queue < run->report->queues; queue++) {
        const struct rx_ring *rx_ring = run->fake_ports[queue].rx_ring;
        if ((double)counter_get(&rx_ring->accepted) * run->report->frame_bytes <
            (double)rx_ring->settings.size_bytes)
            return false;
    }
    return true;
}

/* Until then packets enter the history, and none has its outcome. */
static bool history_is_steady(const struct stats *stats)
{
    return !stats->history_wanted_ns || stats->filtered || stats->kept > stats->in_flight;
}

static bool is_warm(const struct run *run, uint64_t warm_by_ns)
{
    struct stats stats;
    pipeline_stats(run->pipeline, &stats);
    bool has_filled_table =
        stats.kept + stats.filtered >= WARM_PACKETS_PER_FLOW * run->report->flows;
    return ((arena_has_wrapped(run) && has_filled_table) || clock_now() >= warm_by_ns) &&
           history_is_steady(&stats);
}

static void take_sample(const struct run *run, struct sample *sample)
{
    clockid_t worker_clock;
    sample->time_ns = clock_now();
    pipeline_stats(run->pipeline, &sample->stats);
    sample->cpu_ns = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    if (clock_getcpuclockid(sample->stats.worker, &worker_clock) == 0)
        sample->cpu_ns += clock_read(worker_clock);
}

/* A kept packet that was lost was not delivered, and takes its share of the rest with it. */
static void note_period(struct report *report, const struct sample *first,
                        const struct sample *last)
{
    double kept = (double)(last->stats.kept - first->stats.kept);
    double judged = kept + (double)(last->stats.filtered - first->stats.filtered);
    double lost = (double)(stats_lost(&last->stats) - stats_lost(&first->stats));
    report_add_period(report, judged * (kept > 0 ? 1 - lost / kept : 1),
                      last->time_ns - first->time_ns, last->cpu_ns - first->cpu_ns);
    report->reach_ns = last->stats.history_reach_ns;
}

/* Returns whether the run lasted. */
static bool measure(struct run *run, struct error *error)
{
    const struct bench *bench = run->bench;
    struct sample first;
    struct sample last;
    bool running = true;
    /* A slow paced run could take minutes to wrap, and its rate is the pace in any case. */
    uint64_t warm_by_ns = bench->rate > 0 ? clock_now() + PACED_WARM_UP_NS : UINT64_MAX;
    while (running && !is_warm(run, warm_by_ns))
        running = pipeline_watch(run->pipeline);
    run->reloader =
        (struct reloader){run->pipeline, bench->settings, .interval_ns = bench->reload_ns};
    running = running && !(bench->reload_ns && reloader_start(&run->reloader, error));
    run->stopwatch.is_running = true;
    for (take_sample(run, &first); running && run->report->period_count < bench->repeats;
         first = last) {
        while (running && clock_now() - first.time_ns < bench->duration_ns)
            running = pipeline_watch(run->pipeline);
        take_sample(run, &last);
        note_period(run->report, &first, &last);
    }
    run->stopwatch.is_running = false;
    running &= !reloader_stop(&run->reloader, error);

    for (unsigned queue = 0; queue < run->report->queues; queue++)
        run->fake_ports[queue].cut = true;
    pipeline_stop(run->pipeline);
    while (pipeline_watch(run->pipeline))
        continue;
    return running;
}

static enum run_result conclude(struct run *run, struct error *error)
{
    struct report *report = run->report;
    fail(error, "the run ended early, so there is no result");
    bool lasted = measure(run, error);
    if (pipeline_finish(run->pipeline) != STATUS_OK || !lasted)
        return RUN_FAILED;
    uint64_t delivered = 0;
    pipeline_stats(run->pipeline, &report->stats);
    for (struct fake_port *fake_port = run->fake_ports;
         fake_port < run->fake_ports + report->queues; fake_port++) {
        report->expected_kept +=
            fake_port_expected_kept(fake_port, run->bench->settings->rules[0].cutoff_bytes);
        report->missed += counter_get(&fake_port->missed);
        delivered += counter_get(&fake_port->delivered);
    }
    report->reloads = run->reloader.count;
    report->latency = histogram_read(run->stopwatch.waits, run->stopwatch.queue_count);
    if (run->stages)
        report->profile = stages_read(run->stages, report->elapsed_ns);
    TEXT_SET(report->device, report->stats.device);
    uint64_t sent = report->stats.kept - stats_lost(&report->stats);
    if (run->bench->forwards && null_port_count() != sent) {
        fail(error, "wrong result: the port did not get the %" PRIu64 " packets that were sent",
             sent);
        return RUN_WRONG;
    }
    if (report->stats.kept == report->expected_kept && report->stats.received == delivered)
        return RUN_RIGHT;
    fail(error,
         "wrong result: kept %" PRIu64 " of %" PRIu64 ", and should have kept %" PRIu64
         " of %" PRIu64,
         report->stats.kept, report->stats.received, report->expected_kept, delivered);
    return RUN_WRONG;
}

enum run_result measure_gpucap(const struct scenario *scenario, struct report *report,
                               struct error *error)
{
    struct run *run = allocate(sizeof *run);
    run->bench = scenario->bench;
    run->report = report;
    run->fake_ports = no_fork_allocate(report->queues * sizeof *run->fake_ports);
    enum run_result result = set_up(run, scenario, error) ? RUN_IMPOSSIBLE : conclude(run, error);
    pipeline_free(run->pipeline);
    temporary_remove(run->temporary);
    for (unsigned queue = 0; queue < report->queues; queue++)
        flow_generator_clear(&run->fake_ports[queue].flow_generator);
    no_fork_unmap(run->fake_ports, report->queues * sizeof *run->fake_ports);
    free(run->stopwatch.waits);
    free(run->stages);
    free(run);
    return result;
}
