/* The benchmark's stand-in for a port that is forwarded to. */
#pragma once

#include "base/error.h"
#include "histogram.h"

#define NULL_DEVICE "net_null0"

/* How many frames the driver says that it has sent. */
uint64_t null_port_count(void);

/* Times each frame from the fake port's stamp until the null port's driver has it. It starts as
 * zeros.
 */
struct stopwatch {
    _Atomic bool is_running;
    unsigned queue_count;
    struct histogram *waits; /* one for each queue, since they transmit at once */
};

/* On failure too, the caller frees `waits`. */
int stopwatch_attach(struct stopwatch *stopwatch, unsigned queue_count, struct error *error);
