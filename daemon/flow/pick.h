/* A burst's packets on their way through the flow table. Those that need it are put in time order
 * as items, dealt out to shards by their flows' hashes, and come back as picks. */
#pragma once

#include "block/burst.h"
#include "flow/history.h"
#include "flow/plan.h"
#include "lists/finds.h"

#define RUN_BYTES (4 * MIB) /* the most that one queue adds to the history in a burst */

/* Returns the bits that a rule's kernel set in a packet's mSendTo and may, given the packet's
 * verdict. Unless that is 0, `edited` gets the packet as the kernel left it; it may be NULL. */
uint32_t view_ask_kernel(const struct block_view *view, uint32_t index, uint64_t rules,
                         unsigned rule, struct packet *edited);

/* 0 unless a rule sends to a group. */
static inline uint32_t view_balance_hash(const struct block_view *view, uint32_t index)
{
    return view->plan->balances ? READ_ONCE(view->signatures[index].balance_hash) : 0;
}

/* The rules whose versions of the view's packets go into the history too. */
static inline uint64_t view_held_edits(const struct block_view *view)
{
    return view->plan->editing & view->plan->replaying & view->plan->listening[view->port];
}

/* What a packet of that size takes in the history. */
static inline uint32_t view_held_bytes(const struct block_view *view, uint32_t size)
{
    uint32_t bytes = held_bytes_for(size);
    for (uint64_t rules = view_held_edits(view); rules;)
        bytes += held_edit_bytes_for(size, view->plan->rewriting >> take_lowest_bit(&rules) & 1);
    return bytes;
}

/* A packet that a rule wants, or whose flow may matter. */
struct item {
    uint64_t clock_ns; /* from a file, its stamp; live, the latest time of any packet so far */
    uint64_t rules;
    uint32_t flow_hash;
    uint32_t held; /* where it goes in the history, from the burst's start */
    uint16_t position;
    uint16_t index;
    uint32_t view : 12;
    uint32_t is_borrowed : 1; /* it has the key of its datagram's first fragment */
    uint32_t number : 19;     /* where its slice put it, among others of its shard */
};

static_assert(BURST_VIEWS <= 1 << 12, "an item can name any view");

/* What the flow table has learnt of a packet that may be a fragment. */
struct fragment {
    struct flow_metadata borrowed; /* only its key is set */
    struct flow_key plain_key;     /* that key without its scope; zeros unless it is borrowed */
    struct orphan *orphan;         /* its copy, if it is one */
    struct orphan *adopted;        /* those that were waiting for it */
    uint64_t barred; /* the rules whose `except` has left out its datagram's first fragment */
};

/* What is to be done with a packet. */
struct pick {
    uint64_t rules;    /* as in a verdict, with those that a split match has added */
    uint64_t followed; /* these follow its flow */
    uint64_t begun;    /* and these have just started to */
    uint64_t apart;    /* of those, the ones that follow only a successor; see connection.h */
    uint64_t cut;      /* these are past their cutoffs */
    uint64_t repeated; /* these have had a copy of it through their flow */
    uint64_t held;     /* its place in the history, or 0 */
    const struct fragment *fragment; /* or NULL */
    struct find *finds;              /* likewise */
    uint32_t *sinks;                 /* of its flow, for each choosing rule; see pick_sinks */
    uint32_t flow_hash;
    uint16_t view;
    uint16_t index;
    bool is_encrypted;
};

/* The key of a later fragment's flow, or NULL. */
static inline const struct flow_key *pick_borrowed_key(const struct pick *pick)
{
    return pick->fragment && pick->fragment->plain_key.words[KEY_WORDS - 1]
               ? &pick->fragment->plain_key
               : NULL;
}

static inline struct orphan *pick_orphan(const struct pick *pick)
{
    return pick->fragment ? pick->fragment->orphan : NULL;
}

static inline struct orphan *pick_adopted(const struct pick *pick)
{
    return pick->fragment ? pick->fragment->adopted : NULL;
}

/* For a choosing rule that follows the packet's flow or has just begun to. */
static inline uint32_t *pick_sinks(const struct pick *pick, const struct flow_plan *plan,
                                   unsigned rule)
{
    return &pick->sinks[__builtin_popcountll(plan->choosing & bits_below(rule))];
}

/* Tells a match's event which entries the packet has. */
static inline void pick_explain(const struct pick *pick, const struct block_view *view,
                                unsigned rule, struct event *event)
{
    finds_explain(view->plan->lists, rule, view, pick->index, pick->finds, event);
}
