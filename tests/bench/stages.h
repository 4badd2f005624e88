/* Where the time goes between receive and the sinks. The linker sends two of the datapath's calls
 * through here, so the product itself keeps no such record. */
#pragma once

#include "histogram.h"

enum stage {
    STAGE_FILL,    /* from its oldest packet's arrival until that packet's block is sealed */
    STAGE_WAIT,    /* until dispatch sends it, which takes room in the worker */
    STAGE_QUEUE,   /* until a thread of the worker takes it up */
    STAGE_START,   /* until that thread has done its part */
    STAGE_DEVICE,  /* until the worker finds it finished */
    STAGE_COLLECT, /* until dispatch does */
    STAGE_MERGE,   /* until all its kept packets have gone to their sinks or history queues */
    STAGE_COUNT,
};

struct stages;

struct profile {
    uint64_t batches;
    struct latency times[STAGE_COUNT];
    double held[STAGE_COUNT]; /* how many batches are in the stage, on average */
};

/* One at a time, from before the pipeline starts until it has ended. The second accepts NULL. */
struct stages *stages_new(const _Atomic bool *is_running);
void stages_free(struct stages *stages);

/* Once the pipeline has ended. `elapsed_ns` is how long it was running. */
struct profile stages_read(const struct stages *stages, uint64_t elapsed_ns);

json_t *profile_json(const struct profile *profile);
void profile_print(const struct profile *profile);
