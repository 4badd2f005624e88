/* Counts times to the microsecond, and gives their percentiles. */
#pragma once

#include "base/clock.h"
#include "base/json.h"

#define LATENCY_MOST_US 1000000

/* It starts as zeros. */
struct histogram {
    uint64_t counts[LATENCY_MOST_US + 1]; /* by microseconds, rounded up */
};

struct latency {
    uint64_t packets;
    unsigned median_us;
    unsigned p99_us;
    unsigned most_us;
};

static inline void histogram_add(struct histogram *histogram, uint64_t time_ns, uint64_t packets)
{
    histogram->counts[MIN(howmany(time_ns, US), LATENCY_MOST_US)] += packets;
}

/* Of the parts together. */
struct latency histogram_read(const struct histogram parts[], unsigned part_count);
json_t *latency_json(const struct latency *latency);
