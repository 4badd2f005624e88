#include "histogram.h"

static uint64_t count_at(const struct histogram parts[], unsigned part_count, unsigned us)
{
    uint64_t count = 0;
    while (part_count)
        count += parts[--part_count].counts[us];
    return count;
}

struct latency histogram_read(const struct histogram parts[], unsigned part_count)
{
    struct latency latency = {0};
    for (unsigned us = 0; us <= LATENCY_MOST_US; us++)
        latency.packets += count_at(parts, part_count, us);
    /* Each is the least time that its share of the packets did not exceed. */
    for (uint64_t seen = 0, us = 0; seen < latency.packets; us++) {
        latency.median_us = seen * 2 < latency.packets ? (unsigned)us : latency.median_us;
        latency.p99_us = seen * 100 < latency.packets * 99 ? (unsigned)us : latency.p99_us;
        latency.most_us = (unsigned)us;
        seen += count_at(parts, part_count, (unsigned)us);
    }
    return latency;
}

json_t *latency_json(const struct latency *latency)
{
    return must(json_pack("{si si si}", "median", (int)latency->median_us, "p99",
                          (int)latency->p99_us, "most", (int)latency->most_us));
}
