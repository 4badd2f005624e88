/* Reads a run's capture file back once the run is over, and makes each packet again to compare.
 *
 * Between two pauses, a queue's records must be among the packets that it delivered and the oracle
 * keeps, byte for byte and in their order. Where nothing was dropped the counts leave no packet to
 * spare, so the file then has exactly those. */
#pragma once

#include "testbed.h"

/* The file should have `count` records, of which `late` may be older than the one before. */
int file_check(const struct testbed *testbed, const struct oracle *oracle, uint64_t count,
               uint64_t late, struct error *error);
