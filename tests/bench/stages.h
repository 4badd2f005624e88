/* Where the time goes between receive and the sinks. */
#pragma once

#include "datapath/journey.h"
#include "histogram.h"

struct stages {
    struct observer observer;
    const _Atomic bool *is_running;
    uint64_t batches;
    uint64_t total_ns[STAGE_COUNT];
    struct histogram times[STAGE_COUNT]; /* a batch counts once for each of its packets */
};

struct profile {
    uint64_t batches;
    struct latency times[STAGE_COUNT];
    double held[STAGE_COUNT]; /* how many batches are in the stage, on average */
};

/* The caller frees it. */
struct stages *stages_new(const _Atomic bool *is_running);

/* Once the pipeline has ended. `elapsed_ns` is how long it was running. */
struct profile stages_read(const struct stages *stages, uint64_t elapsed_ns);

json_t *profile_json(const struct profile *profile);
void profile_print(const struct profile *profile);
