/* An *orphan* is a later fragment that has come before its datagram's first, which alone has the
 * ports. A copy of it waits here, so that its flow can still have it. Datapath thread only. */
#pragma once

#include <sys/queue.h>

#include "flow/datagram_table.h"
#include "flow/history_copy.h"
#include "stats/counters.h"

#define ORPHAN_CHAINS 16384
#define ORPHAN_WAIT_NS (5 * SECOND)
#define ORPHANS_MOST_BYTES (32 * MIB)

struct orphan {
    TAILQ_ENTRY(orphan) by_age;
    LIST_ENTRY(orphan) by_name;
    struct orphan *next; /* once it is adopted: the next of its datagram */
    struct flow_key name;
    struct fragment_part part; /* the caller sets it */
    uint64_t clock_ns;
    size_t size_bytes;

    struct packet packet;
    uint32_t port;
    uint32_t queue;
    uint32_t interface;
    uint32_t number; /* its item's, in its own burst */
    uint64_t held;   /* its place in the history, which then counts it; or 0 */
    bool is_counted; /* otherwise: as kept or dropped */

    /* These hold only for a plan of that epoch. */
    uint32_t epoch;
    uint64_t met;    /* of the stateful rules */
    uint64_t led;    /* the rules that earlier orphans of its datagram have met */
    uint64_t cut;    /* those past whose cutoffs it is, as far as is known */
    uint64_t served; /* the sinks that have it */
    unsigned answer_count;
    struct orphan_answer {
        unsigned rule;
        uint32_t send_to;
        struct packet packet;
    } answers[]; /* of those rules' kernels that sent it; then the bytes */
};

struct orphans {
    size_t used_bytes;
    counter abandoned;
    TAILQ_HEAD(orphan_list, orphan) waiting, leaving;
    LIST_HEAD(, orphan) chains[ORPHAN_CHAINS];
};

/* It starts as zeros. */
void orphans_init(struct orphans *orphans);

/* `name` is its datagram's. In the history, which may be NULL, it links the orphan to the one
 * before it of that datagram. */
struct orphan *orphans_add(struct orphans *orphans, const struct flow_key *name,
                           const struct block_view *view, const struct item *item,
                           const struct history_ring *history, struct history_link links[]);

/* Puts a datagram's orphans before those in `adopted`, the oldest first. */
void orphans_adopt(struct orphans *orphans, const struct flow_key *name, uint64_t clock_ns,
                   struct orphan **adopted);

/* After each burst. Frees those that were adopted, or have waited for too long by that time.
 * Returns how many of them no rule took, and nothing else counts. The plan's rules count
 * those that they cut off; it may be NULL. */
uint64_t orphans_settle(struct orphans *orphans, uint64_t clock_ns, const struct flow_plan *plan);

/* Any thread, for adopted ones. Each accepts NULL. */
uint64_t orphans_met(const struct orphan *orphans, const struct flow_plan *plan);
uint64_t orphans_wire_bytes(const struct orphan *orphans);
uint32_t orphans_send_to(const struct orphan *orphans, const struct flow_plan *plan, unsigned rule);

/* NULL unless that rule's kernel sent it. */
const struct orphan_answer *orphan_answer(const struct orphan *orphan, const struct flow_plan *plan,
                                          unsigned rule);

/* Puts them at the end of a flow's chain in the history, and returns the new end. */
uint64_t orphans_link(const struct orphan *orphans, uint64_t chain_end,
                      const struct history_ring *history, struct history_link links[]);
