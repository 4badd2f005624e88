/* The designs that can be measured. Each runs once in a process, since DPDK starts only once. */
#pragma once

#include "scenario.h"

enum run_result {
    RUN_RIGHT,
    RUN_WRONG,  /* the report is complete, and the error says what is wrong with it */
    RUN_FAILED, /* it began */
    RUN_IMPOSSIBLE,
};

/* The report comes from scenario_report, and its queues say how many to use. */
typedef enum run_result contender(const struct scenario *scenario, struct report *report,
                                  struct error *error);

/* The real pipeline. */
contender measure_gpucap;

/* A thread for each queue filters in the mbuf, with native code and Hyperscan, and writes to a file
 * of its own or transmits that very mbuf. It keeps no order and no count for each rule. It has no
 * buffer that could overflow, so it runs unpaced. */
contender measure_loop;

/* A plain DMA of the frames' bytes, from pinned memory to the GPU. */
contender measure_link;
