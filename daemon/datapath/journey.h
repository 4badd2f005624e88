/* When a batch went through each stage, for whoever wants to know where the time goes. */
#pragma once

#include <stdint.h>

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

/* On the monotonic clock. Some come from the worker, so they may be anything. */
struct journey {
    uint64_t arrived_ns;
    uint64_t ended_ns[STAGE_COUNT];
};

struct observer {
    /* On the datapath's thread, once for each batch that was judged. */
    void (*see)(struct observer *observer, const struct journey *journey, uint32_t packet_count);
};
