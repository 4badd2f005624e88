#pragma once

#include "pipeline/stats.h"
#include "workload.h"

struct report {
    const char *replay; /* NULL if the frames are made up */
    const struct workload *workload;
    double rival_gbps; /* 0 if it was not measured */
    const char *oracle;
    unsigned queues;
    uint64_t flows;      /* or 0 */
    uint64_t reach_ns;   /* of the history, under load */
    double frame_bytes;  /* the mean */
    double offered_mpps; /* 0 if the run was not paced */

    /* Over the measured part of the run. */
    double seconds;
    double mpps;
    double cores;

    /* Over the whole run. */
    struct stats stats;
    uint64_t expected_kept;
    uint64_t missed;
};

void report_print(const struct report *report, bool as_json);
