/* Times each frame from the wire's stamp until the sink's driver is given it. */
#pragma once

#include "base/error.h"

#define LATENCY_MOST_US 1000000

/* It starts as zeros. */
struct stopwatch {
    _Atomic bool is_running;
    uint64_t counts[LATENCY_MOST_US + 1]; /* by microseconds, rounded up */
};

struct latency {
    unsigned median_us;
    unsigned p99_us;
    unsigned most_us;
};

int stopwatch_attach(struct stopwatch *stopwatch, const char *device, struct error *error);

/* Once nothing transmits. */
struct latency stopwatch_read(const struct stopwatch *stopwatch);
