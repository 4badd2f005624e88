#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/thread.h"
#include "block/pack.h"

#define PORT_NOTE "in-process, not a NIC"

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

static double gbps(const struct report *report)
{
    return report->mpps * report->frame_bytes * 8 / 1000;
}

static uint64_t dropped(const struct report *report)
{
    return stats_dropped(&report->stats) + stats_lost(&report->stats);
}

static void print_json(const struct report *report, const char *cpu)
{
    const struct stats *stats = &report->stats;
    json_t *json = must(json_pack(
        "{sf sf sf sf sf sf sI sI sI ss sI sI si ss ss ss si ss so}", "mpps", report->mpps, "gbps",
        gbps(report), "offered_mpps", report->offered_mpps, "seconds", report->seconds, "cores",
        report->cores, "frame_bytes", report->frame_bytes, "received", (json_int_t)stats->received,
        "kept", (json_int_t)stats->kept, "expected_kept", (json_int_t)report->expected_kept,
        "oracle", report->oracle, "dropped", (json_int_t)dropped(report), "missed",
        (json_int_t)report->missed, "queues", (int)report->queues, "backend", stats->backend,
        "device", stats->device, "cpu", cpu, "host_cores", (int)thread_core_count(), "port",
        PORT_NOTE, "counters", stats_json(stats)));
    const struct workload *workload = report->workload;
    if (workload->kind)
        json_put(json, "workload",
                 json_pack("{ss so ss ss}", "list", workload_names[workload->kind], "entries",
                           json_count(workload->entries), "payload",
                           report->replay ? "replayed" : filling_names[workload->filling],
                           "matching",
                           report->replay ? "replayed" : matching_names[workload->matching]));
    if (report->flows)
        json_put(json, "flows", json_count(report->flows));
    if (stats->history_wanted_ns)
        json_put(json, "history_reach_seconds", json_real((double)report->reach_ns / SECOND));
    if (report->rival_gbps > 0)
        json_put(json, "hyperscan_gbps", json_real(report->rival_gbps));
    json_dumpf(json, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(json);
}

static void print_table(const struct report *report, const char *cpu)
{
    const struct stats *stats = &report->stats;
    printf("hardware  %s, %u cores, %s stores\n", cpu, thread_core_count(),
           packer_streaming()->name);
    printf("back end  %s (%s)\n", stats->backend, stats->device);
    printf("port      " PORT_NOTE "; %u queue%s\n", report->queues, report->queues == 1 ? "" : "s");
    printf("frames    %s, %.0f bytes on average\n", report->replay ? report->replay : "made up",
           report->frame_bytes);
    const struct workload *workload = report->workload;
    if (workload->kind)
        printf("list      %" PRIu64 " made-up %s\n", workload->entries,
               workload_names[workload->kind]);
    if (workload->kind && !report->replay)
        printf("payloads  %s; matching: %s\n", filling_names[workload->filling],
               matching_names[workload->matching]);
    if (report->flows)
        printf("flows     %" PRIu64 ", of which the table has %" PRIu64 "\n", report->flows,
               stats->flows[FLOWS_TRACKED]);
    if (stats->history_wanted_ns)
        printf("history   %.3f s held\n", (double)report->reach_ns / SECOND);
    if (report->offered_mpps > 0)
        printf("offered   %.2f Mpps\n", report->offered_mpps);
    else
        printf("offered   all that the queues can take, so drops show a later stage's limit\n");
    printf("rate      %.2f Mpps, %.2f Gbit/s, over %.1f s\n", report->mpps, gbps(report),
           report->seconds);
    if (report->rival_gbps > 0)
        printf("hyperscan %.2f Gbit/s, alone on all cores\n", report->rival_gbps);
    printf("cores     %.1f busy\n", report->cores);
    printf("received  %" PRIu64 "\n", stats->received);
    printf("kept      %" PRIu64 "; expected %" PRIu64 ", by %s\n", stats->kept,
           report->expected_kept, report->oracle);
    printf("dropped   %" PRIu64 "\n", dropped(report));
    printf("missed    %" PRIu64 "\n", report->missed);
}

void report_print(const struct report *report, bool as_json)
{
    char *cpu = cpu_model();
    (as_json ? print_json : print_table)(report, cpu);
    free(cpu);
}
