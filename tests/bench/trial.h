/* One load, from an empty pipeline until it has drained again. */
#pragma once

#include "testbed.h"

struct trial_plan {
    struct load load;
    uint64_t duration_ns; /* of a period */
    unsigned periods;
    bool warms_up; /* first, until the buffers and tables are as full as they will get */
    /* It ends as soon as it has failed, which it also does by missing more than this share. */
    bool is_judged;
    double missed_share;
    bool is_observed; /* by --stages, and by the null port's clock if the load is stamped */
    bool reloads;
};

/* Fails if the run ends early. */
int trial_run(struct testbed *testbed, const struct trial_plan *plan, struct measurement *result,
              struct error *error);
