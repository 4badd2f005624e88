#pragma once

#include "base/common.h"

/* So many packets, with their earliest and latest times. It starts as zeros. */
struct time_range {
    uint64_t count;
    uint64_t first_ns;
    uint64_t last_ns;
};

static inline void time_range_add(struct time_range *range, struct time_range more)
{
    if (!more.count)
        return;
    range->first_ns = range->count ? MIN(range->first_ns, more.first_ns) : more.first_ns;
    range->last_ns = MAX(range->last_ns, more.last_ns);
    range->count += more.count;
}

static inline struct time_range time_range_of(uint64_t time_ns)
{
    return (struct time_range){1, time_ns, time_ns};
}
