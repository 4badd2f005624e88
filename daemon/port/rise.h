/* What a device's counter has risen by while it was being watched. A counter starts again when its
 * device is opened again, and one that is the difference of two readings may dip. */
#pragma once

#include "base/common.h"

struct rise {
    uint64_t total;
    uint64_t highest; /* reading since rise_begin */
};

static inline void rise_begin(struct rise *rise, uint64_t reading)
{
    rise->highest = reading;
}

/* Returns what it has added. */
static inline uint64_t rise_follow(struct rise *rise, uint64_t reading)
{
    uint64_t more = reading - MIN(reading, rise->highest);
    rise->total += more;
    rise->highest += more;
    return more;
}
