/* The datapath's events, held to each rule's rate. A flow's repeats are held back before any
 * flow's first, and all that is held back is counted. */
#pragma once

#include "base/event.h"
#include "datapath/repeats.h"
#include "flow/burst.h"
#include "ruleset/ruleset.h"

struct event_rate {
    struct events *events; /* NULL if nobody listens */
    bool blocking;         /* no limit, and wait for room: the packets come from a file */
    const atomic_bool *given_up;
    int listener_fd; /* an eventfd, for when the ring is full */
    uint64_t now_ns;
    struct repeats *repeats;
};

struct incident {
    enum event_type type;
    const struct ruleset *ruleset;
    const struct route *route;
    uint32_t port;
    uint32_t link_type;
    uint64_t time_ns;
    uint64_t number;
    const struct packet *packet; /* or NULL */
    const struct pick *pick;     /* with a packet */
    uint32_t served;             /* the sinks that have it already */
    const uint8_t *record;       /* or NULL */
    uint32_t record_size;
};

void event_raise(const struct event_rate *event_rate, const struct incident *incident);
