#include "bench.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "lists/set.h"
#include "pipeline/pipeline.h"
#include "report.h"
#include "rival.h"
#include "wire.h"

#define PACED_WARM_UP_NS (2 * SECOND)
#define WARM_PACKETS_PER_FLOW 4
#define EAL_BASE_BYTES (128 * MIB)
#define EAL_QUEUE_BYTES (32 * MIB)

struct run {
    const struct bench *bench;
    struct lap lap;
    struct oracle oracle;
    char *temporary;
    char *list;
    struct list_set lists; /* held, so that the oracle and the run need not each build them */
    struct pipeline *pipeline;
    struct wire wires[MAX_QUEUES];
    struct report report;
};

struct sample {
    uint64_t time_ns;
    uint64_t cpu_ns; /* the daemon's and the worker's */
    struct stats stats;
};

static int complete_settings(struct run *run, struct error *error)
{
    const struct bench *bench = run->bench;
    struct settings *settings = bench->settings;
    if (!bench->output && !(run->temporary = temporary_file(error)))
        return -1;
    settings_add_port(settings, WIRE_DEVICE, WIRE_DEVICE, error)->queues = (unsigned)bench->queues;
    if (!settings_add_capture(settings, "output", bench->output ? bench->output : run->temporary,
                              error))
        return -1;
    settings->captures[0].preserving = bench->indexes && bench->output;
    size_t memory =
        EAL_BASE_BYTES + bench->queues * (EAL_QUEUE_BYTES + wire_memory_bytes(&run->lap));
    char *eal = text_format("-m %zu %s", memory / MIB, settings->eal ? settings->eal : "");
    free(settings->eal);
    settings->eal = eal;
    return 0;
}

static int make_workload(struct run *run, struct rule_settings *rule, struct error *error)
{
    const struct bench *bench = run->bench;
    if (!bench->replay)
        lap_make(&run->lap, (uint32_t)bench->frame_size);
    else if (lap_load(&run->lap, bench->replay, error))
        return -1;
    if (!bench->replay)
        workload_fill(&bench->workload, &run->lap);
    if (!bench->workload.kind)
        return 0;
    if (!(run->list = temporary_file(error)))
        return -1;
    settings_set_text(&rule->lists[workload_list_kind(&bench->workload)], run->list);
    return workload_write(&bench->workload, run->list, error);
}

static int set_up(struct run *run, struct error *error)
{
    const struct bench *bench = run->bench;
    const struct workload *workload = &bench->workload;
    struct rule_settings *rule = &bench->settings->rules[0];
    double rival_gbps = 0;
    if (make_workload(run, rule, error) || list_set_load(&run->lists, bench->settings, error) ||
        rule_add_target(rule, (struct target){false, 0}, error) ||
        oracle_make(&run->oracle, &run->lap, rule, workload, error) ||
        (bench->with_rival && rival_measure(workload, &run->lap, &run->oracle, bench->duration_ns,
                                            &rival_gbps, error)) ||
        complete_settings(run, error) ||
        !(run->pipeline = pipeline_open(bench->settings, NULL, error)))
        return -1;

    double frame_bytes = (double)run->lap.total_bytes / (double)run->lap.count;
    run->report = (struct report){
        .replay = bench->replay,
        .workload = workload,
        .rival_gbps = rival_gbps,
        .oracle = run->oracle.name,
        .queues = (unsigned)bench->queues,
        .frame_bytes = frame_bytes,
        .offered_mpps = bench->rate_in_gbps ? bench->rate * 1000 / 8 / frame_bytes : bench->rate,
    };
    for (unsigned queue = 0; queue < bench->queues; queue++) {
        struct wire *wire = &run->wires[queue];
        wire->oracle = &run->oracle;
        wire->lane = pipeline_lane(run->pipeline, queue);
        wire->readdressing =
            workload->kind == WORKLOAD_ADDRESSES && !bench->replay ? workload : NULL;
        wire->packets_per_ns = run->report.offered_mpps / 1000 / (double)bench->queues;
        crowd_init(&wire->crowd, &run->lap, queue, howmany(bench->flows, bench->queues));
        run->report.flows += crowd_size(&wire->crowd);
        if (wire_attach(wire, queue, &run->lap, error))
            return -1;
    }
    return pipeline_start(run->pipeline, error);
}

/* Until then the arena soaks up whatever the later stages cannot take. */
static bool arena_has_wrapped(const struct run *run)
{
    for (unsigned queue = 0; queue < run->bench->queues; queue++) {
        const struct lane *lane = run->wires[queue].lane;
        if ((double)counter_get(&lane->accepted) * run->report.frame_bytes <
            (double)lane->settings.size_bytes)
            return false;
    }
    return true;
}

/* Until then the flow table is still filling. */
static bool flows_are_live(const struct run *run)
{
    struct stats stats;
    pipeline_stats(run->pipeline, &stats);
    return stats.kept + stats.filtered >= WARM_PACKETS_PER_FLOW * run->report.flows;
}

/* Until then packets enter the history, and none has its outcome. */
static bool history_is_steady(const struct run *run)
{
    struct stats stats;
    pipeline_stats(run->pipeline, &stats);
    return !stats.history_wanted_ns || stats.filtered || stats.kept > stats.in_flight;
}

static bool is_warm(const struct run *run, uint64_t warm_by_ns)
{
    return ((arena_has_wrapped(run) && flows_are_live(run)) || clock_now() >= warm_by_ns) &&
           history_is_steady(run);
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

/* A kept packet that the file lost was not delivered, and takes its share of the rest with it. */
static void work_out_rate(struct report *report, const struct sample *first,
                          const struct sample *last)
{
    double kept = (double)(last->stats.kept - first->stats.kept);
    double judged = kept + (double)(last->stats.filtered - first->stats.filtered);
    double lost = (double)(stats_lost(&last->stats) - stats_lost(&first->stats));
    double elapsed_ns = (double)(last->time_ns - first->time_ns);
    report->seconds = elapsed_ns / SECOND;
    report->mpps = judged * (kept > 0 ? 1 - lost / kept : 1) / elapsed_ns * 1000;
    report->cores = (double)(last->cpu_ns - first->cpu_ns) / elapsed_ns;
}

/* Returns whether the run lasted. */
static bool measure(struct run *run)
{
    struct sample first;
    struct sample last;
    bool running = true;
    /* A slow paced run could take minutes to wrap, and its rate is the pace in any case. */
    uint64_t warm_by_ns = run->bench->rate > 0 ? clock_now() + PACED_WARM_UP_NS : UINT64_MAX;
    while (running && !is_warm(run, warm_by_ns))
        running = pipeline_watch(run->pipeline);
    take_sample(run, &first);
    while (running && clock_now() - first.time_ns < run->bench->duration_ns)
        running = pipeline_watch(run->pipeline);
    take_sample(run, &last);
    work_out_rate(&run->report, &first, &last);
    run->report.reach_ns = last.stats.history_reach_ns;

    for (unsigned queue = 0; queue < run->bench->queues; queue++)
        run->wires[queue].cut = true;
    pipeline_stop(run->pipeline);
    while (pipeline_watch(run->pipeline))
        continue;
    return running;
}

static enum status conclude(struct run *run, bool lasted)
{
    struct report *report = &run->report;
    enum status status = pipeline_finish(run->pipeline);
    if (status != STATUS_OK || !lasted) {
        log_error("the run ended early, so there is no result");
        return STATUS_FAILURE;
    }
    uint64_t delivered = 0;
    pipeline_stats(run->pipeline, &report->stats);
    for (struct wire *wire = run->wires; wire < run->wires + run->bench->queues; wire++) {
        report->expected_kept +=
            wire_expected_kept(wire, run->bench->settings->rules[0].cutoff_bytes);
        report->missed += counter_get(&wire->missed);
        delivered += counter_get(&wire->delivered);
    }
    report_print(report, run->bench->as_json);
    if (report->stats.kept == report->expected_kept && report->stats.received == delivered)
        return STATUS_OK;
    log_error("wrong result: kept %" PRIu64 " of %" PRIu64 ", and should have kept %" PRIu64
              " of %" PRIu64,
              report->stats.kept, report->stats.received, report->expected_kept, delivered);
    return STATUS_FAILURE;
}

enum status bench_run(const struct bench *bench)
{
    struct run *run = allocate(sizeof *run);
    struct error error;
    run->bench = bench;
    enum status status = set_up(run, &error) ? error_report(&error) : conclude(run, measure(run));
    pipeline_free(run->pipeline);
    list_set_clear(&run->lists);
    temporary_remove(run->temporary);
    temporary_remove(run->list);
    for (unsigned queue = 0; queue < bench->queues; queue++)
        crowd_clear(&run->wires[queue].crowd);
    oracle_free(&run->oracle);
    lap_free(&run->lap);
    free(run);
    return status;
}
