/* Shares the spare cores between the datapath's helpers and the threads that write and compress.
 *
 * Helpers take turns, so one that loses its core holds up all the others. Fewer helpers that each
 * have a core are faster. So one rests for each core that the other threads use, up to two thirds
 * of them. */
#pragma once

#include "base/common.h"

/* It starts as zeros. */
struct core_share {
    uint64_t looked_ns;
    uint64_t cpu_ns;    /* that the whole process had then used */
    uint64_t own_ns;    /* and of that, the threads that have cores of their own */
    uint64_t needed_ns; /* when the others last needed all the cores that they have */
    unsigned cores;     /* that they have */
};

/* Takes the CPU times as they are now, and returns how many cores to leave to the other threads. */
unsigned core_share_update(struct core_share *share, uint64_t now_ns, uint64_t cpu_ns,
                           uint64_t own_ns);
