/* The benchmark's stand-in for a port that is forwarded to. */
#pragma once

#include "base/error.h"

#define SINK_DEVICE "net_null0"
#define LATENCY_MOST_US 1000000

/* How many frames the driver says that it has sent. */
uint64_t sink_count(void);

/* Times each frame from the wire's stamp until the sink's driver is given it. It starts as zeros.
 */
struct stopwatch {
    _Atomic bool is_running;
    uint64_t counts[LATENCY_MOST_US + 1]; /* by microseconds, rounded up */
};

struct latency {
    uint64_t packets;
    unsigned median_us;
    unsigned p99_us;
    unsigned most_us;
};

int stopwatch_attach(struct stopwatch *stopwatch, struct error *error);

/* Once nothing transmits. */
struct latency stopwatch_read(const struct stopwatch *stopwatch);
