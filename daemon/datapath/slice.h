/* One thread's work on a slice of a burst.
 *
 * Most of it needs no order. For the rest a slice takes its turn, which comes when the one before
 * it has had its own: to raise an event, to touch the history, and at the end, to add to the
 * counters and to draw its tickets at the sinks. */
#pragma once

#include "datapath/event_rate.h"
#include "datapath/fanout.h"
#include "datapath/strays.h"

/* What all slices share. */
struct slice_context {
    struct counters *counters;
    struct history_ring *history; /* or NULL */
    struct event_rate event_rate;
    struct backpressure backpressure;
    uint64_t packet_limit; /* 0 is none */
    uint64_t latest_ns;    /* of the packets in earlier bursts; 0 with one receive queue */

    /* Tail clients get every kept packet but those from history. */
    struct sink *tail_clients[MAX_TAIL_CLIENTS];
    uint64_t tail_sinks;        /* as in a fanout */
    unsigned filter_steps_most; /* longer filters are left to the clients, which apply all again */

    atomic_uint turn CACHE_ALIGNED; /* its release publishes all that is done in turn */
    struct strays strays CACHE_ALIGNED;
    uint64_t *replayed; /* the places of one flow's history */
    size_t replayed_room;
};

struct slice_work {
    struct slice_context *context;
    unsigned number;
    bool has_turn;
    struct fanout fanout;

    /* Not yet added to the counters. */
    uint32_t kept;
    uint32_t unjudged;
    uint32_t late;
    uint64_t counted_rules;
    uint32_t counts[MAX_RULES][RULE_COUNT_KINDS];

    /* Over all its slices of the burst. */
    uint32_t decided; /* kept or dropped, and not in the history */
    uint64_t latest_ns;
} CACHE_ALIGNED;

/* Any thread. */
static inline bool slices_reached_limit(const struct slice_context *context)
{
    return context->packet_limit && counter_get(&context->counters->kept) >= context->packet_limit;
}

static inline void slice_count(struct slice_work *work, unsigned rule, enum rule_count kind,
                               uint32_t count)
{
    work->counted_rules |= UINT64_C(1) << rule;
    work->counts[rule][kind] += count;
}

/* Between bursts, for what the datapath's thread sends by itself. It has the turn. */
void slice_begin_alone(struct slice_work *work);

/* The slice keeps its turn until it ends. */
void slice_take_turn(struct slice_work *work);

/* Takes the turn, and brings the counters up to date. */
void slice_settle_counts(struct slice_work *work);

/* Sends what it has so far, unless the fanout has room for so many more packets of that policy. */
void slice_make_room(struct slice_work *work, const struct policy *policy, uint32_t count);

/* Adds a packet that has been counted already. */
void slice_send(struct slice_work *work, const struct policy *policy, uint32_t sinks,
                struct packet packet, struct packet_metadata metadata, unsigned arrival);

/* Passes the turn on, and sends the rest. */
void slice_end(struct slice_work *work);
