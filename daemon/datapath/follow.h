/* Flows that a rule is to follow although no packet has met it. The main thread asks, and the
 * datapath begins between two bursts. */
#pragma once

#include "base/event.h"
#include "config/flow_name.h"
#include "datapath/flows.h"
#include "datapath/slice.h"

#define FOLLOW_REQUESTS 1024

struct follow_request {
    char rule[NAME_MAX_BYTES + 1];
    struct flow_key key; /* with no scope */
};

/* It starts as zeros. */
struct follow_queue {
    counter asked; /* its release publishes the request */
    counter taken;
    struct follow_request requests[FOLLOW_REQUESTS];
};

/* Main thread. Returns false if there is no room. */
bool follow_ask(struct follow_queue *queue, const char *rule, const struct flow_name *flow);

/* Datapath thread. A request is void if a reload has taken its rule away. */
void follow_take(struct follow_queue *queue, struct slice_work *work, const struct flows *flows,
                 const struct policy *policy);
