/* A capture that gets history is written late, so that a replayed packet can still take its turn.
 * Its packets wait in the history's ring, and count as queued. Datapath thread only. */
#pragma once

#include "base/heap.h"
#include "datapath/worker_instance.h"
#include "flow/history.h"

#define HISTORY_QUEUES_MOST 64

struct history_queue {
    struct sink_entry *sink_entry; /* the capture's latest; earlier ones may lead here too */
    uint64_t queued;
    uint64_t bit; /* in a held packet's `history_queues` */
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
    struct packet packets[SINK_BURST];
    struct packet_metadata metadata[SINK_BURST];
    struct heap_entry entries[SINK_BURST];
};

/* It starts as zeros. */
struct history_queues {
    struct history_ring *history;
    uint64_t used;
    struct history_queue *list[HISTORY_QUEUES_MOST];
    uint64_t closed_at[HISTORY_QUEUES_MOST]; /* held packets before this may still have the bit */
};

/* Opens, sets and closes history queues to suit the worker instances that can still yield packets.
 * Returns whether any is only left over. */
bool history_queues_arrange(struct history_queues *history_queues,
                            const struct worker_instance *live);
void history_queues_clear(struct history_queues *history_queues);

/* Whether packets still wait for a sink that the newest rules do not have. */
bool history_queues_depend_on(const struct worker_instance *instance,
                              const struct worker_instance *newest);

/* Gives it a held packet, or just adds a rule's name if it has that already. `edited` may be NULL.
 */
void history_queue_add(struct history_queue *history_queue, const struct history_ring *history,
                       uint64_t place, const struct ruleset *ruleset, unsigned rule,
                       const struct packet *edited);

enum history_queue_state {
    HISTORY_QUEUE_IDLE,
    HISTORY_QUEUE_MORE,
    HISTORY_QUEUE_FULL,  /* its sink has no room */
    HISTORY_QUEUE_URGENT /* likewise, and the ring is about to overwrite the next packet */
};

/* Offers a bounded number of the packets whose time has come. With no clock, those are the ones
 * that the history has let go. */
enum history_queue_state history_queue_release(struct history_queue *history_queue,
                                               const struct history_ring *history,
                                               uint64_t clock_ns);

/* After HISTORY_QUEUE_URGENT: counts the next packet as lost. */
void history_queue_lose_one(struct history_queue *history_queue, enum loss cause);
