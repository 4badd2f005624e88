/* The report as JSON. */
#include <stdio.h>
#include <stdlib.h>

#include "base/thread.h"
#include "fake_port.h"
#include "report.h"

static json_t *seconds_json(uint64_t time_ns)
{
    return json_real((double)time_ns / SECOND);
}

json_t *report_scenario_json(const struct report *report)
{
    const struct bench *bench = report->bench;
    const struct workload *workload = &bench->workload;
    char *cpu = report_cpu_model();
    json_t *json = must(json_pack(
        "{ss si ss si si sf sf ss si sb}", "cpu", cpu, "host_cores", (int)thread_core_count(),
        "port", PORT_NOTE, "ring", (int)fake_port_ring_size(), "frames", (int)report->frames,
        "frame_bytes", report->frame_bytes, "offered_mpps", report->measured.offered_mpps, "oracle",
        report->oracle, "rules", (int)bench->settings->rule_count, "forwards", bench->forwards));
    free(cpu);
    if (bench->transmit_queues)
        json_put(json, "transmit_queues", json_count(bench->transmit_queues));
    if (workload->kind)
        json_put(json, "workload",
                 json_pack("{ss so ss ss}", "list", workload_names[workload->kind], "entries",
                           json_count(workload->entries), "payload",
                           bench->replay ? "replayed" : filling_names[workload->filling],
                           "matching",
                           bench->replay ? "replayed" : matching_names[workload->matching]));
    return json;
}

static json_t *losses_json(const struct measurement *measurement)
{
    return must(json_pack("{so so sf}", "dropped", json_count(measurement->dropped), "missed",
                          json_count(measurement->missed), "missed_percent",
                          100 * measurement_missed_share(measurement)));
}

static json_t *search_json(const struct report *report)
{
    const struct search *search = &report->search;
    json_t *trials = must(json_array());
    for (const struct measurement *trial = search->trials;
         trial < search->trials + search->trial_count; trial++)
        json_array_append_new(trials,
                              json_pack("{sf so sf ss}", "offered_mpps", trial->offered_mpps,
                                        "seconds", seconds_json(trial->elapsed_ns),
                                        "missed_percent", 100 * measurement_missed_share(trial),
                                        "outcome", outcome_names[trial->outcome]));
    double mpps = measurement_mpps(&search->best).median;
    return must(json_pack("{sf sf sf ss sf so}", "mpps", mpps, "gbps", report_gbps(report, mpps),
                          "offered_mpps", search->best.offered_mpps, "limit",
                          outcome_names[search->limit], "unpaced_mpps", search->unpaced_mpps,
                          "trials", trials));
}

void report_put_result(json_t *json, const struct report *report)
{
    const struct measurement *measured = &report->measured;
    struct spread mpps = measurement_mpps(measured);
    json_t *result = must(json_pack(
        "{ss si ss sf sf sf sf si so sf so so so s{so so}}", "device", report->device, "queues",
        (int)report->queues, "method", report_method(report), "mpps", mpps.median, "gbps",
        report_gbps(report, mpps.median), "least_mpps", mpps.least, "most_mpps", mpps.most,
        "periods", (int)measured->period_count, "seconds", seconds_json(measured->elapsed_ns),
        "cores", measurement_cores(measured), "received", json_count(report->stats.received),
        "kept", json_count(report->stats.kept), "expected_kept", json_count(report->expected_kept),
        "checked", "in_file", json_count(report->checked_in_file), "at_port",
        json_count(report->checked_at_port)));
    json_object_update_new(json, result);
    json_object_update_new(json, losses_json(measured));
    if (report->control.period_count)
        json_put(json, "control", losses_json(&report->control));
    if (report->search.trial_count)
        json_put(json, "no_drop", search_json(report));
}

json_t *report_json(const struct report *report)
{
    const struct bench *bench = report->bench;
    json_t *json = report_scenario_json(report);
    report_put_result(json, report);
    json_put(json, "backend", json_string(report->stats.backend));
    if (report->flows)
        json_put(json, "flows", json_count(report->flows));
    if (report->stats.history_wanted_ns)
        json_put(json, "history_reach_seconds", seconds_json(report->measured.history_reach_ns));
    if (report->peer_gbps > 0)
        json_put(json, "hyperscan_gbps", json_real(report->peer_gbps));
    if (bench->reload_ns) {
        /* Workers take turns, and only the latest one's time is known. */
        json_object_del(json, "cores");
        json_put(json, "reloads", json_count(report->measured.reloads));
        json_put(json, "without_reloads", losses_json(&report->without_reloads));
    }
    if (bench->tails)
        json_put(json, "tail",
                 json_pack("{so so so}", "read", json_count(report->tail_read), "matched",
                           json_count(report->tail_matched), "lost",
                           json_count(sink_counts_lost(report->stats.tail))));
    if (report->latency.packets)
        json_put(json, "latency_us", latency_json(&report->latency));
    if (bench->profiles)
        json_put(json, "stages", profile_json(&report->profile));
    json_put(json, "counters", stats_json(&report->stats));
    return json;
}

void report_print_json(json_t *json)
{
    json_dumpf(json, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(json);
}
