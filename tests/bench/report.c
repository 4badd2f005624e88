#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "block/pack.h"

/* The caller frees it. */
static char *cpu_model(void)
{
    char line[256];
    char model[128] = "unknown";
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file) &&
           sscanf(line, "model name : %127[^\n]", model) != 1)
        continue;
    if (file)
        fclose(file);
    return text_copy(model);
}

void report_add_period(struct report *report, double packets, uint64_t elapsed_ns, uint64_t cpu_ns)
{
    double mpps = packets / (double)elapsed_ns * 1000;
    unsigned place = report->period_count++;
    for (; place && report->mpps[place - 1] > mpps; place--)
        report->mpps[place] = report->mpps[place - 1];
    report->mpps[place] = mpps;
    report->elapsed_ns += elapsed_ns;
    report->cpu_ns += cpu_ns;
}

struct spread report_mpps(const struct report *report)
{
    unsigned last = report->period_count - 1;
    return (struct spread){report->mpps[0],
                           (report->mpps[last / 2] + report->mpps[(last + 1) / 2]) / 2,
                           report->mpps[last]};
}

static uint64_t dropped(const struct report *report)
{
    return stats_dropped(&report->stats) + stats_lost(&report->stats);
}

json_t *report_scenario_json(const struct report *report)
{
    const struct bench *bench = report->bench;
    const struct workload *workload = &bench->workload;
    char *cpu = cpu_model();
    json_t *json = must(json_pack(
        "{ss si ss sf sf ss si sb}", "cpu", cpu, "host_cores", (int)thread_core_count(), "port",
        PORT_NOTE, "frame_bytes", report->frame_bytes, "offered_mpps", report->offered_mpps,
        "oracle", report->oracle, "rules", (int)bench->rule_count, "forwards", bench->forwards));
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

void report_put_result(json_t *json, const struct report *report)
{
    struct spread mpps = report_mpps(report);
    json_t *result = must(json_pack(
        "{ss si sf sf sf sf si sf sf so so so so so}", "device", report->device, "queues",
        (int)report->queues, "mpps", mpps.median, "gbps", report_gbps(report, mpps.median),
        "least_mpps", mpps.least, "most_mpps", mpps.most, "periods", (int)report->period_count,
        "seconds", (double)report->elapsed_ns / SECOND, "cores", report_cores(report), "received",
        json_count(report->stats.received), "kept", json_count(report->stats.kept), "expected_kept",
        json_count(report->expected_kept), "dropped", json_count(dropped(report)), "missed",
        json_count(report->missed)));
    json_object_update_new(json, result);
}

void report_print_json(json_t *json)
{
    json_dumpf(json, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(json);
}

static void print_json(const struct report *report)
{
    json_t *json = report_scenario_json(report);
    report_put_result(json, report);
    json_put(json, "backend", json_string(report->stats.backend));
    if (report->flows)
        json_put(json, "flows", json_count(report->flows));
    if (report->stats.history_wanted_ns)
        json_put(json, "history_reach_seconds", json_real((double)report->reach_ns / SECOND));
    if (report->peer_gbps > 0)
        json_put(json, "hyperscan_gbps", json_real(report->peer_gbps));
    if (report->bench->reload_ns) {
        /* Workers take turns, and only the latest one's time is known. */
        json_object_del(json, "cores");
        json_put(json, "reloads", json_count(report->reloads));
    }
    if (report->latency.packets)
        json_put(json, "latency_us", latency_json(&report->latency));
    if (report->bench->profiles)
        json_put(json, "stages", profile_json(&report->profile));
    json_put(json, "counters", stats_json(&report->stats));
    report_print_json(json);
}

void report_print_scenario(const struct report *report)
{
    const struct bench *bench = report->bench;
    const struct workload *workload = &bench->workload;
    char *cpu = cpu_model();
    printf("hardware  %s, %u cores, %s stores\n", cpu, thread_core_count(),
           packer_streaming()->name);
    free(cpu);
    printf("frames    %s, %.0f bytes on average\n", bench->replay ? bench->replay : "made up",
           report->frame_bytes);
    if (bench->rule_count > 1)
        printf("rules     %" PRIu64 "\n", bench->rule_count);
    if (workload->kind)
        printf("list      %" PRIu64 " made-up %s\n", workload->entries,
               workload_names[workload->kind]);
    if (workload->kind && !bench->replay)
        printf("payloads  %s; matching: %s\n", filling_names[workload->filling],
               matching_names[workload->matching]);
    if (report->offered_mpps > 0)
        printf("offered   %.2f Mpps\n", report->offered_mpps);
    else
        printf("offered   all that the queues can take, so drops show a later stage's limit\n");
}

static void print_table(const struct report *report)
{
    const struct stats *stats = &report->stats;
    struct spread mpps = report_mpps(report);
    report_print_scenario(report);
    printf("back end  %s (%s)\n", stats->backend, stats->device);
    printf("port      " PORT_NOTE "; %u queue%s\n", report->queues, report->queues == 1 ? "" : "s");
    if (report->flows)
        printf("flows     %" PRIu64 ", of which the table has %" PRIu64 "\n", report->flows,
               stats->flows[FLOWS_TRACKED]);
    if (stats->history_wanted_ns)
        printf("history   %.3f s held\n", (double)report->reach_ns / SECOND);
    printf("rate      %.2f Mpps, %.2f Gbit/s, over %.1f s\n", mpps.median,
           report_gbps(report, mpps.median), (double)report->elapsed_ns / SECOND);
    if (report->period_count > 1)
        printf("spread    %.2f to %.2f Mpps, in %u periods\n", mpps.least, mpps.most,
               report->period_count);
    if (report->peer_gbps > 0)
        printf("hyperscan %.2f Gbit/s, alone on all cores\n", report->peer_gbps);
    if (report_has_latency(report) && !report->latency.packets)
        printf("latency   not known, since no packet was forwarded\n");
    if (report->latency.packets)
        printf("latency   median %u us, p99 %u us, most %u us\n", report->latency.median_us,
               report->latency.p99_us, report->latency.most_us);
    if (report->bench->reload_ns)
        printf("reloads   %u\n", report->reloads);
    else
        printf("cores     %.1f busy\n", report_cores(report));
    printf("received  %" PRIu64 "\n", stats->received);
    printf("kept      %" PRIu64 "; expected %" PRIu64 ", by %s\n", stats->kept,
           report->expected_kept, report->oracle);
    printf("dropped   %" PRIu64 "\n", dropped(report));
    printf("missed    %" PRIu64 "\n", report->missed);
    if (report->bench->profiles)
        profile_print(&report->profile);
}

void report_print(const struct report *report)
{
    (report->bench->as_json ? print_json : print_table)(report);
}
