#include "stats/stats.h"

#include <stdarg.h>
#include <stdio.h>

void stats_add_problem(struct stats *stats, const char *format, ...)
{
    stats->degraded = true;
    if (stats->problem_count == STATS_PROBLEMS)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(stats->problems[stats->problem_count++], STATS_TEXT_BYTES, format, arguments);
    va_end(arguments);
}

uint64_t stats_dropped(const struct stats *stats)
{
    uint64_t total = 0;
    for (int cause = 0; cause < DROP_COUNT; cause++)
        total += stats->dropped[cause];
    return total;
}

uint64_t stats_lost(const struct stats *stats)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < stats->sink_count; i++)
        total += sink_counts_lost(stats->sinks[i].counts);
    return total;
}
