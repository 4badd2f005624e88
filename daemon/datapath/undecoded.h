/* Keeps the counts of the frames in which a rule needed IP and found none. */
#pragma once

#include "block/worker_ring.h"
#include "stats/stats.h"

/* The datapath's thread, once for each batch that has been judged. */
void undecoded_count(struct counters *counters, const uint8_t *results,
                     const struct results_shape *shape, const struct batch *batch);

/* Any thread. */
void undecoded_read(const struct counters *counters, struct stats *stats);
