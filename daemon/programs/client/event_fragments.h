/* Fragments that events tell of. They show no ports, so each one's conversation is that of the
 * nearest first fragment of its datagram. */
#pragma once

#include "parse/conversation.h"
#include "parse/ip_fragment.h"

struct event_fragment {
    struct flow_key name; /* the datagram's */
    uint64_t time_ns;
    bool has_conversation;
    struct community_id conversation;
    uint64_t distance_ns; /* to the first fragment that told it */
};

/* It starts as zeros, and its owner frees the items. */
struct event_fragments {
    size_t count;
    struct event_fragment *items;
};

void event_fragments_add(struct event_fragments *fragments, struct flow_key name, uint64_t time_ns);

/* Before the next two. */
void event_fragments_sort(struct event_fragments *fragments);

void event_fragments_take_first(struct event_fragments *fragments, const struct ip_fragment *first,
                                uint64_t time_ns, const struct conversation *conversation);

/* Whether it is of a datagram whose first fragment has not been found. */
bool event_fragments_want(const struct event_fragments *fragments,
                          const struct ip_fragment *fragment, uint64_t time_ns);
