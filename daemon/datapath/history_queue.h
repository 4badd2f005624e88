/* A capture that gets history is written late, so that a replayed packet can still take its turn.
 * Its packets wait in the history's ring, and count as queued. One thread at a time.
 *
 * A port's queue is *prompt*. It marks what the port has had, and holds only a history too long to
 * be sent at once, with that flow's later packets behind it. */
#pragma once

#include "base/sorted_queue.h"
#include "datapath/worker_channel.h"
#include "flow/history.h"
#include "flow/strip.h"

#define HISTORY_QUEUES_MOST 64
#define DUE_PACKETS 4096
/* A prompt queue gives its port more only while it has fewer packets than this to send. */
#define PORT_BACKLOG_MOST ((size_t)1024)
#define QUEUED_FLOW_SLOTS 4096

/* A kernel's version of a packet. */
struct queued_edit {
    uint32_t size;
    uint8_t data[];
};

struct history_queue {
    struct sink *sink; /* the capture's latest; earlier ones may lead here too */
    uint64_t queued;
    uint64_t bit; /* in a held packet's `queues` */
    uint64_t length_ns;
    bool is_prompt;
    uint64_t floor;              /* the turn of what lies before this has passed */
    struct sorted_queue waiting; /* by place, with rules for the order, and any queued_edit */

    uint64_t flow_ends[QUEUED_FLOW_SLOTS]; /* if it is prompt: the latest place, by flow hash */

    /* For comments, since a packet may outlast its rule. */
    const char *names[MAX_RULES];
    char name_texts[MAX_RULES][NAME_MAX_BYTES + 1];
    uint64_t last_uses[MAX_RULES];

    /* Those whose turn has come. */
    size_t taken;
    size_t count;
    bool has_fragments; /* that may need joining */
    struct packet packets[DUE_PACKETS];
    struct packet_metadata metadata[DUE_PACKETS];
    struct heap_entry entries[DUE_PACKETS];
    struct strip_room strip_room;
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

/* Gives it a held packet, or, returning false, just a rule's name if it has had that. `edited` may
 * be NULL.
 */
bool history_queue_add(struct history_queue *queue, const struct history_ring *history,
                       uint64_t place, const struct policy *policy, unsigned rule,
                       const struct packet *edited);

static inline void history_queue_note_flow(struct history_queue *queue, uint32_t flow_hash,
                                           uint64_t place)
{
    uint64_t *end = &queue->flow_ends[(flow_hash >> FLOW_HASH_FLAG_BITS) % QUEUED_FLOW_SLOTS];
    if (queue->is_prompt)
        *end = MAX(*end, place);
}

/* These two are for a prompt one. The first may also say so of another flow. */
bool history_queue_has_flow(const struct history_queue *queue, uint32_t flow_hash);
uint64_t history_queue_port_backlog(const struct history_queue *queue);

/* Lets go of so many of those whose turn has come. */
void history_queue_move_on(struct history_queue *queue, size_t count);
