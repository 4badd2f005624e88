/* Picks packets by their innermost IP packet: its conversation, and an expression. */
#pragma once

#include "capture/index/plan.h"
#include "programs/client/datagrams.h"
#include "programs/client/event_fragments.h"

#define SEARCH_CONVERSATIONS_MOST 1000000

/* It starts as zeros. */
struct search {
    size_t count;
    struct sought {
        struct community_id id;
        bool is_found;
    } * conversations;
    struct event_fragments fragments;
    size_t skipped_events; /* each of which has been reported */
    const char *inner;     /* or NULL */

    /* From search_prepare on. */
    uint64_t *keys; /* an index's, for the conversations and the fragments */
    bool has_placed_fragments;
    unsigned placing_passes;
    struct bpf_program program;
    struct query query;
    struct datagrams datagrams;
};

static inline bool search_is_by_conversation(const struct search *search)
{
    return search->count || search->fragments.count;
}

static inline bool search_is_empty(const struct search *search)
{
    return !search_is_by_conversation(search) && !search->inner;
}

/* Whether this pass is to find the conversations of events' fragments, and so needs all fragments.
 */
static inline bool search_is_placing(const struct search *search)
{
    return search->fragments.count && !search->has_placed_fragments;
}

void search_add(struct search *search, struct community_id id);

/* Fails once far too many have been added. */
int search_check_size(struct search *search, struct error *error);

/* After the last of those. */
int search_prepare(struct search *search, struct error *error);

/* Adds its demands, with those for the datagrams that it knows by now. */
void search_narrow(const struct search *search, struct wish *wish);

/* Takes each packet that a plan has, in time order. */
bool search_accepts(struct search *search, const struct packet *packet, uint32_t link_type);

/* After a pass over the first fragments. Returns whether it has learnt of more to look for. */
bool search_end_pass(struct search *search);

/* Warns of the conversations of which it has had no packet. */
void search_tell_missing(const struct search *search);

void search_clear(struct search *search);
