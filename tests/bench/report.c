#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "block/pack.h"
#include "fake_port.h"

char *report_cpu_model(void)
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

const char *report_method(const struct report *report)
{
    if (report->measured.offered_mpps <= 0)
        return "saturation";
    return report->search.trial_count && bench_reports_best(report->bench) ? "no-drop" : "paced";
}

void report_print_scenario(const struct report *report)
{
    const struct bench *bench = report->bench;
    const struct workload *workload = &bench->workload;
    char *cpu = report_cpu_model();
    printf("hardware  %s, %u cores, %s stores\n", cpu, thread_core_count(),
           packer_streaming()->name);
    free(cpu);
    printf("frames    %s, %.0f bytes on average, %zu for each queue\n",
           bench->replay ? bench->replay : "made up", report->frame_bytes, report->frames);
    if (bench->settings->rule_count > 1)
        printf("rules     %u\n", bench->settings->rule_count);
    if (workload->kind)
        printf("list      %" PRIu64 " made-up %s\n", workload->entries,
               workload_names[workload->kind]);
    if (workload->kind && !bench->replay)
        printf("payloads  %s; matching: %s\n", filling_names[workload->filling],
               matching_names[workload->matching]);
}

static void print_rates(const struct report *report)
{
    static const char *const limits[] = {
        [OUTCOME_DROPPED] = "packets were dropped",
        [OUTCOME_BACKLOG] = "the backlog grew",
        [OUTCOME_MISSED] = "the port missed too many",
    };
    const struct search *search = &report->search;
    const struct measurement *measured = &report->measured;
    struct spread mpps = measurement_mpps(measured);
    if (search->trial_count) {
        double best = measurement_mpps(&search->best).median;
        printf("no-drop   %.2f Mpps, %.2f Gbit/s, after %u trials; above that, %s\n", best,
               report_gbps(report, best), search->trial_count, limits[search->limit]);
    }
    if (measured->offered_mpps > 0)
        printf("offered   %.2f Mpps\n", measured->offered_mpps);
    else
        printf("offered   all that the queues can take, so drops show a later stage's limit\n");
    printf("rate      %.2f Mpps, %.2f Gbit/s, delivered over %.1f s\n", mpps.median,
           report_gbps(report, mpps.median), (double)measured->elapsed_ns / SECOND);
    if (measured->period_count > 1)
        printf("spread    %.2f to %.2f Mpps, in %u periods\n", mpps.least, mpps.most,
               measured->period_count);
    if (report->peer_gbps > 0)
        printf("hyperscan %.2f Gbit/s, alone on all cores\n", report->peer_gbps);
    if (report->has_latency && !report->latency.packets)
        printf("latency   not known, since no packet was forwarded\n");
    if (report->latency.packets)
        printf("latency   median %u us, p99 %u us, most %u us\n", report->latency.median_us,
               report->latency.p99_us, report->latency.most_us);
}

static void print_missed(const struct measurement *measurement)
{
    printf("%" PRIu64 " (%.3f%%)", measurement->missed,
           100 * measurement_missed_share(measurement));
}

static void print_losses(const struct report *report)
{
    printf("dropped   %" PRIu64 "\nmissed    ", report->measured.dropped);
    print_missed(&report->measured);
    if (report->control.period_count) {
        printf("; an empty receive loop missed ");
        print_missed(&report->control);
    }
    if (report->bench->reload_ns) {
        printf("\nreloads   %u; without them, %" PRIu64 " were dropped and ",
               report->measured.reloads, report->without_reloads.dropped);
        print_missed(&report->without_reloads);
        printf(" missed\n");
    } else {
        printf("\ncores     %.1f busy\n", measurement_cores(&report->measured));
    }
}

static void print_checks(const struct report *report)
{
    const struct stats *stats = &report->stats;
    printf("received  %" PRIu64 ", in all trials\n", stats->received);
    printf("kept      %" PRIu64 "; expected %" PRIu64 ", by %s\n", stats->kept,
           report->expected_kept, report->oracle);
    if (report->checked_in_file)
        printf("checked   the bytes and order of %" PRIu64 " packets in the file\n",
               report->checked_in_file);
    if (report->checked_at_port)
        printf("checked   the bytes and order of %" PRIu64 " packets at the port\n",
               report->checked_at_port);
    if (!report->checked_in_file && !report->checked_at_port)
        printf("checked   only the counts\n");
    if (report->bench->tails)
        printf("tail      read %" PRIu64 ", of which %" PRIu64 " were its host's; lost %" PRIu64
               "\n",
               report->tail_read, report->tail_matched, sink_counts_lost(stats->tail));
}

void report_print_table(const struct report *report)
{
    const struct stats *stats = &report->stats;
    report_print_scenario(report);
    printf("back end  %s (%s)\n", stats->backend, stats->device);
    printf("port      " PORT_NOTE "; %u queue%s with a ring of %u\n", report->queues,
           report->queues == 1 ? "" : "s", fake_port_ring_size());
    if (report->flows)
        printf("flows     %" PRIu64 ", of which the table has %" PRIu64 "\n", report->flows,
               stats->flows[FLOWS_TRACKED]);
    if (stats->history_wanted_ns)
        printf("history   %.3f s held\n", (double)report->measured.history_reach_ns / SECOND);
    print_rates(report);
    print_losses(report);
    print_checks(report);
    if (report->bench->profiles)
        profile_print(&report->profile);
}
