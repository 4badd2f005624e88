/* Tells how far a file's time has come, for letting go of old flows and history. Stamps can be
 * wild, and joined files can go back in time, so this follows only what a whole run of stamps
 * agrees on. It lags behind them, and no packet's fate depends on it. */
#pragma once

#include "base/common.h"

#define FILE_CLOCK_STAMPS 64

/* It starts as zeros. */
struct file_clock {
    uint64_t now_ns;
    uint64_t elapsed_ns; /* the sum of its steps forward */
};

struct stamp_range {
    uint64_t count;
    uint64_t earliest_ns;
    uint64_t latest_ns;
};

static inline void stamp_range_add(struct stamp_range *range, uint64_t time_ns)
{
    range->earliest_ns = range->count ? MIN(range->earliest_ns, time_ns) : time_ns;
    range->latest_ns = range->count++ ? MAX(range->latest_ns, time_ns) : time_ns;
}

/* Moves it as little as will bring it within the range of the latest stamps. */
static inline void file_clock_move(struct file_clock *clock, struct stamp_range range)
{
    uint64_t now_ns = MIN(MAX(clock->now_ns, range.earliest_ns), range.latest_ns);
    clock->elapsed_ns += now_ns - MIN(now_ns, clock->now_ns);
    clock->now_ns = now_ns;
}
