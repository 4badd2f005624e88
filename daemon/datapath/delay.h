/* A capture that gets history is written late, so that a replayed packet can still take its turn.
 * Its packets wait in the history's ring, and count as queued. Datapath thread only. */
#pragma once

#include "base/heap.h"
#include "datapath/generation.h"
#include "flow/history.h"

#define DELAYS_MOST 64

struct delay {
    struct outlet *outlet; /* the capture's latest; earlier ones may lead here too */
    uint64_t queued;
    uint64_t bit; /* in a held packet's `delays` */
    uint64_t length_ns;
    uint64_t floor;      /* the turn of what lies before this has passed */
    struct heap waiting; /* by place, with rules for the order; an item is a kernel's version */

    /* For comments, since a packet may outlast its rule. */
    const char *names[MAX_RULES];
    char name_texts[MAX_RULES][NAME_MAX_BYTES + 1];
    uint64_t last_uses[MAX_RULES];

    /* Those whose turn has come. */
    size_t taken;
    size_t count;
    struct packet packets[OUTLET_BURST];
    struct note notes[OUTLET_BURST];
    struct heap_entry entries[OUTLET_BURST];
};

/* It starts as zeros. */
struct delays {
    struct history_ring *history;
    uint64_t used;
    struct delay *list[DELAYS_MOST];
    uint64_t closed_at[DELAYS_MOST]; /* held packets before this may still have the bit */
};

/* Opens, sets and closes delays to suit the generations that can still yield packets. Returns
 * whether any is only left over. */
bool delays_arrange(struct delays *delays, const struct generation *live);
void delays_clear(struct delays *delays);

/* Whether packets still wait for an outlet that the newest rules do not have. */
bool delays_depend_on(const struct generation *generation, const struct generation *newest);

/* Gives it a held packet, or just adds a rule's name if it has that already. `edited` may be NULL.
 */
void delay_add(struct delay *delay, const struct history_ring *history, uint64_t place,
               const struct ruleset *ruleset, unsigned rule, const struct packet *edited);

enum delay_state {
    DELAY_IDLE,
    DELAY_MORE,
    DELAY_FULL,  /* its destination has no room */
    DELAY_URGENT /* likewise, and the ring is about to overwrite the next packet */
};

/* Offers a bounded number of the packets whose time has come. With no clock, those are the ones
 * that the history has let go. */
enum delay_state delay_release(struct delay *delay, const struct history_ring *history,
                               uint64_t clock_ns);

/* After DELAY_URGENT: counts the next packet as lost. */
void delay_lose_one(struct delay *delay, enum loss cause);
