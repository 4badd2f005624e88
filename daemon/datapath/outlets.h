/* Sends a judged packet to the sinks of the rules that it met. Packets are gathered for
 * each sink and offered together. Datapath thread only. */
#pragma once

#include "datapath/backpressure.h"
#include "flow/history.h"

#define MAX_TAIL_CLIENTS 8

struct outlets {
    struct worker_instance *const *live; /* dispatch's list, whose rule sets have the sinks */
    struct counters *counters;
    struct history_ring *history; /* once a pick has a place in it */
    struct event_rate event_rate;
    struct backpressure backpressure;
    uint64_t packet_limit;       /* 0 is none */
    bool blocking;               /* wait for room rather than drop */
    const atomic_bool *given_up; /* but not once this is set */

    /* Tail clients get every kept packet but those from history. The main thread fills the slots,
     * and the rest follows those. */
    _Atomic(struct sink_entry *) plugged[MAX_TAIL_CLIENTS];
    struct sink_entry *tail_clients[MAX_TAIL_CLIENTS];
    unsigned tail_client_count;
};

/* Any thread. */
static inline bool outlets_reached_limit(const struct outlets *outlets)
{
    return outlets->packet_limit && counter_get(&outlets->counters->kept) >= outlets->packet_limit;
}

/* Call at the start of each turn. */
void outlets_find_tail_clients(struct outlets *outlets);

/* The packet's block is in use until outlets_flush. It is counted, unless it stays open. Without
 * flows, the pick is zeros. */
enum outcome outlets_take(struct outlets *outlets, const struct origin *origin,
                          const struct kept *kept, const struct pick *pick);

/* Where a flow goes that the pick says a rule follows. */
uint32_t outlets_of_flow(const struct ruleset *ruleset, unsigned rule, const struct pick *pick);

/* Call before a pick is taken. The probe saw a kernel's code for the CPU, so this looks for changes
 * that it makes only on another back end. */
void outlets_watch_kernels(const struct ruleset *ruleset, const struct block_view *view,
                           const struct kept *kept);

/* Whether a rule that follows flows may send only what its kernel has sent. */
static inline bool outlets_need_edits(const struct ruleset *ruleset, unsigned rule)
{
    return ruleset->flows.editing >> rule & 1 ||
           ruleset->routes[rule].account->counters.edited_in == ruleset->number;
}

/* Before so many staged packets are sent, which go after what the sink has gathered. */
void outlets_announce(struct outlets *outlets, struct sink_entry *sink_entry, size_t count);

void outlets_flush(struct outlets *outlets);

/* See sink_ops.push. */
bool outlets_push(struct outlets *outlets, bool now);

/* Whether every sink has sent or lost all that it was given. */
bool outlets_are_empty(const struct outlets *outlets);
