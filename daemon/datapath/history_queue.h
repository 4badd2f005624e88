/* A capture that gets history is written late, so that a replayed packet can still take its turn.
 * Its packets wait in the history's ring, and count as queued. One thread at a time. */
#pragma once

#include "base/heap.h"
#include "datapath/backpressure.h"
#include "flow/history.h"

#define HISTORY_QUEUES_MOST 64
#define RELEASE_BATCH 64

struct history_queue {
    struct sink *sink; /* the capture's latest; earlier ones may lead here too */
    uint64_t queued;
    uint64_t bit; /* in a held packet's `queues` */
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
    struct packet packets[RELEASE_BATCH];
    struct packet_metadata metadata[RELEASE_BATCH];
    struct heap_entry entries[RELEASE_BATCH];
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
bool history_queues_arrange(struct history_queues *queues, const struct worker_channel *live);
void history_queues_clear(struct history_queues *queues);

/* Whether packets still wait for a sink that the newest rules do not have. */
bool history_queues_depend_on(const struct policy *policy, const struct policy *newest);

/* Gives it a held packet, or just adds a rule's name if it has that already. `edited` may be NULL.
 */
void history_queue_add(struct history_queue *queue, const struct history_ring *history,
                       uint64_t place, const struct policy *policy, unsigned rule,
                       const struct packet *edited);

enum history_queue_state {
    HISTORY_QUEUE_IDLE,
    HISTORY_QUEUE_MORE,
    HISTORY_QUEUE_FULL, /* its sink has no room */
};

/* Datapath thread. Sends a bounded number of the packets whose time has come. With no clock, those
 * are the ones that the history has let go. Only a packet that the ring is about to overwrite can
 * be lost to a full sink. */
enum history_queue_state history_queue_release(struct history_queue *queue,
                                               const struct history_ring *history,
                                               const struct backpressure *backpressure,
                                               uint64_t clock_ns);
