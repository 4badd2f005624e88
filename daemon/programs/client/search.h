/* Picks packets by their innermost IP packet: its conversation, and an expression. */
#pragma once

#include "capture/index/plan.h"
#include "programs/client/datagrams.h"

#define SEARCH_CONVERSATIONS_MOST 1000000

/* It starts as zeros. */
struct search {
    size_t count;
    struct sought {
        struct community_id id;
        bool is_found;
    } * conversations;
    size_t skipped_events; /* each of which has been reported */
    const char *inner;     /* or NULL */

    /* From search_prepare on. */
    uint64_t *keys;
    struct bpf_program program;
    struct query query;
    struct datagrams datagrams;
};

static inline bool search_is_empty(const struct search *search)
{
    return !search->count && !search->inner;
}

int search_add(struct search *search, struct community_id id, struct error *error);

/* After the last of those. */
int search_prepare(struct search *search, struct error *error);

/* Adds its demands, with those for the datagrams that it knows by now. */
void search_narrow(const struct search *search, struct wish *wish);

/* Takes each packet that a plan has, in time order. */
bool search_accepts(struct search *search, const struct packet *packet, uint32_t link_type);

/* Warns of the conversations of which it has had no packet. */
void search_tell_missing(const struct search *search);

void search_clear(struct search *search);
