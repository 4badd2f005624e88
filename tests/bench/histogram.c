#include "histogram.h"

/* The least time that so many in 100 did not exceed. */
static unsigned percentile(const struct histogram *histogram, uint64_t total, unsigned percent)
{
    unsigned us = 0;
    for (uint64_t seen = histogram->counts[0]; seen * 100 < total * percent;)
        seen += histogram->counts[++us];
    return us;
}

struct latency histogram_read(const struct histogram *histogram)
{
    uint64_t total = 0;
    for (unsigned us = 0; us <= LATENCY_MOST_US; us++)
        total += histogram->counts[us];
    return (struct latency){total, percentile(histogram, total, 50),
                            percentile(histogram, total, 99), percentile(histogram, total, 100)};
}

json_t *latency_json(const struct latency *latency)
{
    return must(json_pack("{si si si}", "median", (int)latency->median_us, "p99",
                          (int)latency->p99_us, "most", (int)latency->most_us));
}
