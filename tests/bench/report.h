#pragma once

#include "base/json.h"
#include "bench.h"
#include "null_port.h"
#include "stages.h"
#include "stats/stats.h"

#define PORT_NOTE "in-process, not a NIC"

struct report {
    const struct bench *bench;
    double peer_gbps; /* 0 if it was not measured */
    const char *oracle;
    char device[128];
    unsigned queues;
    uint64_t flows;      /* or 0 */
    uint64_t reach_ns;   /* of the history, under load */
    double frame_bytes;  /* the mean */
    double offered_mpps; /* 0 if the run was not paced */

    /* Over the measured part of the run. */
    unsigned period_count;
    double mpps[MAX_REPEATS]; /* in rising order */
    uint64_t elapsed_ns;
    uint64_t cpu_ns;
    unsigned reloads;
    struct latency latency;
    struct profile profile;

    /* Over the whole run. */
    struct stats stats;
    uint64_t expected_kept;
    uint64_t missed;
};

struct spread {
    double least;
    double median;
    double most;
};

void report_add_period(struct report *report, double packets, uint64_t elapsed_ns, uint64_t cpu_ns);
struct spread report_mpps(const struct report *report);

static inline double report_gbps(const struct report *report, double mpps)
{
    return mpps * report->frame_bytes * 8 / 1000;
}

static inline double report_cores(const struct report *report)
{
    return (double)report->cpu_ns / (double)report->elapsed_ns;
}

static inline bool report_has_latency(const struct report *report)
{
    return report->bench->forwards && report->offered_mpps > 0;
}

/* Of a single run. */
void report_print(const struct report *report);

/* Its parts: what all contenders share, and what one has done. */
json_t *report_scenario_json(const struct report *report);
void report_print_scenario(const struct report *report);
void report_put_result(json_t *json, const struct report *report);

/* It takes over the JSON. */
void report_print_json(json_t *json);
