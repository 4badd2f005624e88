/* One measured run of the real pipeline: its trials, and then the checks of what came out. */
#include <inttypes.h>
#include <stdlib.h>

#include "contenders.h"
#include "file_check.h"
#include "search.h"
#include "trial.h"

#define INSPECTION_NS (200 * MS)

/* The trial that the report is about, unless that is the search's best. */
static int run_main_trial(struct testbed *testbed, struct trial_plan plan, struct report *report,
                          struct error *error)
{
    const struct bench *bench = report->bench;
    report->has_latency = bench->forwards && !isinf(plan.load.mpps);
    plan.load.stamping = report->has_latency ? STAMPING_DUE : STAMPING_NONE;
    plan.warms_up = !bench_searches(bench);
    if (bench->reload_ns && trial_run(testbed, &plan, &report->without_reloads, error))
        return -1;
    plan.is_observed = true;
    plan.reloads = bench->reload_ns;
    return trial_run(testbed, &plan, &report->measured, error);
}

/* Comparing every forwarded frame would slow the port, so that has a trial of its own. */
static int run_inspection(struct testbed *testbed, struct trial_plan plan, struct error *error)
{
    plan.load.stamping = STAMPING_POLLED;
    plan.duration_ns = MIN(plan.duration_ns, INSPECTION_NS);
    plan.periods = 1;
    null_port_inspect(testbed->null_port, INSPECTION_FULL);
    return trial_run(testbed, &plan, &(struct measurement){0}, error);
}

static int run_trials(struct testbed *testbed, struct report *report, struct error *error)
{
    const struct bench *bench = report->bench;
    struct trial_plan plan = {.duration_ns = bench->duration_ns,
                              .periods = (unsigned)bench->repeats};
    if (bench_searches(bench) && search_run(testbed, &report->search, error))
        return -1;
    plan.load.mpps = bench->rate_kind == RATE_MAX    ? UNPACED
                     : bench->rate_kind == RATE_MPPS ? bench->rate
                     : bench->rate_kind == RATE_GBPS
                         ? bench->rate * 1000 / 8 / report->frame_bytes
                         : report->search.best.offered_mpps * bench->rate / 100;
    if (bench_reports_best(bench))
        report->measured = report->search.best;
    else if (run_main_trial(testbed, plan, report, error))
        return -1;
    if (bench->forwards && testbed->scenario->checks_packets &&
        run_inspection(testbed, plan, error))
        return -1;
    plan.load.is_control = true;
    return isinf(plan.load.mpps) ? 0 : trial_run(testbed, &plan, &report->control, error);
}

/* The ports if it forwards, and otherwise the file. Captures come before ports. */
static struct sink_counts main_output(const struct report *report)
{
    struct sink_counts total = {0};
    for (unsigned i = report->bench->follow != NULL; i < report->stats.sink_count; i++)
        sink_counts_add(&total, report->stats.sinks[i].counts);
    return total;
}

static int check_port(const struct testbed *testbed, struct report *report, struct error *error)
{
    const struct stats *stats = &report->stats;
    struct null_port_counts counts = null_port_count(testbed->null_port);
    uint64_t sent = main_output(report).sent;
    report->checked_at_port = counts.inspected;
    if (counts.frames != sent)
        return fail(error, "wrong result: the port got %" PRIu64 " packets, not %" PRIu64,
                    counts.frames, sent);
    if (counts.out_of_order || (counts.overtaken && !stats->late))
        return fail(error, "wrong result: %" PRIu64 " packets reached the port out of order",
                    counts.out_of_order + counts.overtaken);
    if (counts.wrong_bytes)
        return fail(error,
                    "wrong result: %" PRIu64 " packets reached the port with the wrong bytes",
                    counts.wrong_bytes);
    return 0;
}

static int check_file(const struct testbed *testbed, struct report *report, struct error *error)
{
    const struct scenario *scenario = testbed->scenario;
    uint64_t sent = report->stats.sinks[0].counts.sent;
    if (file_check(testbed, report->bench->follow ? &scenario->followed : &scenario->oracle, sent,
                   report->stats.late, error))
        return -1;
    report->checked_in_file = sent;
    return 0;
}

static int check_output(struct sink_counts counts, uint64_t due, struct error *error)
{
    uint64_t accounted = counts.sent + sink_counts_lost(counts);
    if (accounted != due)
        return fail(error, "wrong result: an output sent or lost %" PRIu64 " packets, not %" PRIu64,
                    accounted, due);
    return 0;
}

/* Each packet that reassembly did not get can cost another its match. */
static bool is_kept_right(const struct testbed *testbed, const struct report *report)
{
    const struct stats *stats = &report->stats;
    uint64_t unread = stats_dropped(stats) + stats->names[NAMES_SKIPPED];
    uint64_t left_out = stats->dedup[DEDUP_DUPLICATES] + stats->rules[0].counts[RULE_CUT_OFF];
    if (testbed->scenario->oracle.differs_by_lap)
        return true;
    return stats->kept <= report->expected_kept &&
           report->expected_kept - stats->kept <=
               (bench_reassembles(report->bench) ? unread : 0) +
                   (bench_keeps_fewer(report->bench) ? left_out : 0);
}

static int check_counts(const struct testbed *testbed, const struct report *report,
                        struct error *error)
{
    const struct stats *stats = &report->stats;
    uint64_t delivered = 0;
    uint64_t followed = 0;
    for (unsigned queue = 0; queue < testbed->queues; queue++) {
        delivered += counter_get(&testbed->fake_ports[queue].delivered);
        if (report->bench->follow)
            followed += fake_port_expected_followed(&testbed->fake_ports[queue]);
    }
    if (!is_kept_right(testbed, report) || stats->received != delivered)
        return fail(error,
                    "wrong result: kept %" PRIu64 " of %" PRIu64 ", and should have kept %" PRIu64
                    " of %" PRIu64,
                    stats->kept, stats->received, report->expected_kept, delivered);
    if (check_output(main_output(report), stats->kept, error) ||
        (report->bench->follow && check_output(stats->sinks[0].counts, followed, error)))
        return -1;
    if (report->tail_read != stats->tail.sent)
        return fail(error, "wrong result: the tail client read %" PRIu64 " packets, not %" PRIu64,
                    report->tail_read, stats->tail.sent);
    return 0;
}

static void complete_report(struct testbed *testbed, struct report *report)
{
    pipeline_stats(testbed->pipeline, &report->stats);
    TEXT_SET(report->device, report->stats.device);
    for (unsigned queue = 0; queue < testbed->queues; queue++)
        report->expected_kept += fake_port_expected_kept(
            &testbed->fake_ports[queue], report->bench->settings->rules[0].cutoff_bytes);
    if (report->has_latency)
        report->latency = null_port_latency(testbed->null_port);
    if (testbed->stages)
        report->profile = stages_read(testbed->stages, report->measured.elapsed_ns);
    report->tail_read = testbed->tail_client.read;
    report->tail_matched = testbed->tail_client.matched;
}

static enum run_result run(struct testbed *testbed, struct report *report, struct error *error)
{
    int status = run_trials(testbed, report, error);
    if (!testbed_finish(testbed) && status == 0)
        status = fail(error, "the run ended early, so there is no result");
    if (status)
        return RUN_FAILED;
    complete_report(testbed, report);
    bool is_wrong = (testbed->null_port && check_port(testbed, report, error)) ||
                    (testbed->file && testbed->scenario->checks_packets &&
                     check_file(testbed, report, error)) ||
                    check_counts(testbed, report, error);
    return is_wrong ? RUN_WRONG : RUN_RIGHT;
}

enum run_result measure_gpucap(const struct scenario *scenario, struct report *report,
                               struct error *error)
{
    struct testbed testbed = {0};
    enum run_result result = testbed_open(&testbed, scenario, report, error)
                                 ? RUN_IMPOSSIBLE
                                 : run(&testbed, report, error);
    testbed_clear(&testbed);
    return result;
}
