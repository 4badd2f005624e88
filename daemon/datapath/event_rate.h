/* The datapath's events, held to each rule's rate. A flow's repeats are held back before any
 * flow's first, and all that is held back is counted. */
#pragma once

#include "base/event.h"
#include "datapath/fanout.h"
#include "datapath/repeats.h"

struct event_rate {
    struct events *events;                   /* NULL if nobody listens */
    const struct backpressure *backpressure; /* a blocking run has no limit, and waits for room */
    int listener_fd;                         /* an eventfd, for when the ring is full */
    uint64_t now_ns;
    struct repeats *repeats;
};

struct incident {
    enum event_type type;
    const struct block_view *view;
    unsigned rule;
    uint64_t number;
    const struct packet *packet; /* NULL for a whole block, and so are the next two */
    const struct pick *pick;
    struct fanout *fanout; /* which the packet is not in yet */
    uint32_t sinks;        /* that it goes to by this rule and earlier ones */
    const uint8_t *record; /* or NULL */
    uint32_t record_size;
};

/* One thread at a time. */
void event_raise(const struct event_rate *event_rate, const struct incident *incident);
