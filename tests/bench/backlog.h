/* Finds out whether a trial keeps up only by filling its buffers.
 *
 * A backlog is measured in time: how long its buffer took to be given that much. It swings with
 * batches, and jumps when the host pauses, but it comes back down if the pipeline keeps up. So only
 * its least value in each slice of the trial counts, and that must not climb. */
#pragma once

#include "stats/stats.h"

struct backlog_trend {
    const struct stats *first;
    uint64_t start_ns;
    double frame_bytes;
    uint64_t slice_ns;
    double allowed_ns; /* of growth */

    unsigned slices_ended;
    double least_ns;    /* in this slice */
    double baseline_ns; /* in the second, since the first may start empty */
    double growth_ns;   /* from there to the last that has ended */
};

/* `first` is from the start of the trial, and must outlive the trend. */
struct backlog_trend backlog_trend_start(const struct stats *first, uint64_t start_ns,
                                         uint64_t duration_ns, uint64_t flush_ns,
                                         double frame_bytes);

void backlog_trend_add(struct backlog_trend *trend, const struct stats *stats, uint64_t now_ns);

/* At the end of a trial. */
static inline bool backlog_has_grown(const struct backlog_trend *trend)
{
    return trend->growth_ns > trend->allowed_ns;
}

/* At any time: by so much that the rest of the trial is not worth running. */
static inline bool backlog_has_run_away(const struct backlog_trend *trend)
{
    return trend->growth_ns > 4 * trend->allowed_ns;
}
