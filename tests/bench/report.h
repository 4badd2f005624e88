/* What a run found, as a table or as JSON. */
#pragma once

#include "base/json.h"
#include "measurement.h"
#include "stages.h"
#include "stats/stats.h"

#define PORT_NOTE "in-process, not a NIC"
#define MAX_TRIALS 64

/* For the no-drop rate. It has no trial if there was none. */
struct search {
    double unpaced_mpps;
    unsigned trial_count;
    struct measurement trials[MAX_TRIALS];
    struct measurement best;
    enum outcome limit; /* of the last trial that failed, which is the next rate up */
};

struct report {
    const struct bench *bench;
    double peer_gbps; /* 0 if it was not measured */
    const char *oracle;
    char device[128];
    unsigned queues;
    size_t frames;      /* for each queue */
    uint64_t flows;     /* or 0 */
    double frame_bytes; /* the mean */

    struct search search;
    struct measurement measured;
    /* At the same pace. Each has no period if it was not run. */
    struct measurement control;
    struct measurement without_reloads;
    bool has_latency;
    struct latency latency;
    struct profile profile;

    /* Over all trials. */
    struct stats stats;
    uint64_t expected_kept;
    uint64_t checked_in_file; /* packets, for their bytes and their order */
    uint64_t checked_at_port;
    uint64_t tail_read;
    uint64_t tail_matched;
};

static inline double report_gbps(const struct report *report, double mpps)
{
    return mpps * report->frame_bytes * 8 / 1000;
}

/* What its rate is: "no-drop", "paced" or "saturation". */
const char *report_method(const struct report *report);

/* Of a single run. */
void report_print_table(const struct report *report);
json_t *report_json(const struct report *report);

/* Their parts: what all contenders share, and what one has done. */
void report_print_scenario(const struct report *report);
json_t *report_scenario_json(const struct report *report);
void report_put_result(json_t *json, const struct report *report);

/* It takes over the JSON. */
void report_print_json(json_t *json);

/* The caller frees it. */
char *report_cpu_model(void);
