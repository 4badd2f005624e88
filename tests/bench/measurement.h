/* What one trial, or one contender's run, came to. */
#pragma once

#include "bench.h"

/* Of a trial in the search for a no-drop rate. */
enum outcome {
    OUTCOME_PASSED,
    OUTCOME_DROPPED,
    OUTCOME_BACKLOG,
    OUTCOME_MISSED,
};
extern const char *const outcome_names[];

/* It starts as zeros. */
struct measurement {
    double offered_mpps; /* 0 if it was not paced */
    enum outcome outcome;
    unsigned period_count;
    double mpps[MAX_REPEATS]; /* delivered, in rising order */
    uint64_t elapsed_ns;
    uint64_t cpu_ns;
    uint64_t dropped; /* by the daemon or by an output */
    uint64_t missed;  /* by the port */
    uint64_t history_reach_ns;
    unsigned reloads;
};

struct spread {
    double least;
    double median;
    double most;
};

void measurement_add_period(struct measurement *measurement, double packets, uint64_t elapsed_ns,
                            uint64_t cpu_ns);

/* It has a period. */
struct spread measurement_mpps(const struct measurement *measurement);

static inline double measurement_cores(const struct measurement *measurement)
{
    return (double)measurement->cpu_ns / (double)measurement->elapsed_ns;
}

/* Of the packets that were offered. */
static inline double measurement_missed_share(const struct measurement *measurement)
{
    double offered = measurement->offered_mpps / 1000 * (double)measurement->elapsed_ns;
    return offered > 0 ? (double)measurement->missed / offered : 0;
}
