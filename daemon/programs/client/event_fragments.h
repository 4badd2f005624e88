/* Fragments that events tell of. They show no ports, so a pass over the packets finds the first
 * fragment of each one's datagram, which has its conversation. */
#pragma once

#include "parse/conversation.h"
#include "programs/client/fragment_stamp.h"

struct event_fragment {
    struct fragment_stamp stamp;
    size_t latest; /* in the first item of a name: 1 + the place of its latest sighting, or 0 */
};

/* It starts as zeros. */
struct event_fragments {
    size_t count;
    struct event_fragment *items; /* those with no conversation yet */
    size_t sighting_count;
    struct sighting *sightings; /* the first fragments of their names, in this pass */
};

void event_fragments_add(struct event_fragments *fragments, struct flow_key name, uint64_t time_ns);

/* Before any of the rest. */
void event_fragments_sort(struct event_fragments *fragments);

/* Takes each packet's fragments, in time order. `conversation` is NULL if it shows none. */
void event_fragments_take(struct event_fragments *fragments, const struct ip_fragment layers[],
                          unsigned count, uint64_t time_ns,
                          const struct conversation *conversation);

/* Ends a pass. It hands each conversation that has been found to `take`, and forgets its event.
 * Returns whether an event has led into a fragment of another datagram, which needs another pass.
 */
bool event_fragments_place(struct event_fragments *fragments,
                           void (*take)(void *context, struct community_id id), void *context);

/* Whether it is of a datagram whose first fragment has not been found. */
bool event_fragments_want(const struct event_fragments *fragments,
                          const struct ip_fragment *fragment, uint64_t time_ns);

void event_fragments_clear(struct event_fragments *fragments);
