/* One running pipeline with the benchmark's ports around it. It takes one load after another, so
 * that a search for a rate pays for the start only once. Main thread only. */
#pragma once

#include "null_port.h"
#include "scenario.h"
#include "tail_client.h"

/* Where the traffic paused. */
struct pause {
    uint64_t wall_ns; /* after every earlier packet's time, and before every later one's */
    uint64_t delivered[FAKE_PORT_QUEUES];
};

struct testbed {
    const struct scenario *scenario;
    unsigned queues;
    struct pipeline *pipeline;
    struct fake_port *fake_ports;
    struct null_port *null_port; /* NULL unless it forwards */
    struct stages *stages;       /* or NULL */
    atomic_bool stages_count;
    struct tail_client tail_client;
    char *temporary;
    char *temporary_folder;
    const char *file; /* NULL unless a new, plain capture file is written */
    bool is_running;
    struct pause *pauses;
    size_t pause_count;
};

/* It starts as zeros, and its ports start silent. On failure too, the caller clears it. */
int testbed_open(struct testbed *testbed, const struct scenario *scenario, struct report *report,
                 struct error *error);
void testbed_clear(struct testbed *testbed);

/* Tends the pipeline for some milliseconds. Like those below, it returns false once the run has
 * ended early. */
bool testbed_watch(struct testbed *testbed);

/* Shares the load among the queues, and returns when each has begun. */
bool testbed_offer(struct testbed *testbed, struct load load);

/* Ends the load, and waits until the buffers have drained. */
bool testbed_pause(struct testbed *testbed);

/* Ends the pipeline, and closes its outputs. Returns false if it failed at any time. */
bool testbed_finish(struct testbed *testbed);
