/* Remembers flows, up to a limit. One thread at a time.
 *
 * A full table gives up first what is worth least: flows that no rule has claimed, then those that
 * are only counted, then followed ones that have had one packet. Within each of these ranks, a flow
 * that has had a packet since it was last considered is passed over. */
#pragma once

#include "base/counter.h"
#include "base/error.h"
#include "block/flow_metadata.h"
#include "flow/file_clock.h"
#include "flow/timeouts.h"
#include "stats/counters.h"

#define HASH_BITS (32 - FLOW_HASH_FLAG_BITS)
#define RANKS 4
#define GUESSED_SLOTS 4
/* A segment from further back is taken for a new start, so that one wild sequence number cannot
 * hide all the rest. */
#define RESEND_WINDOW_BYTES MIB

/* One rule's interest in a flow. */
struct rule_state {
    uint64_t bytes;
    uint32_t id : 31; /* 0 if it is unused */
    uint32_t follows : 1;
    uint32_t sinks; /* that it is followed to; see flow_rule.sink_ids */
} __attribute__((packed, aligned(4)));

/* Those that come in pairs are for the two directions. */
enum extension_kind {
    EXTENSION_RULE_STATE,
    EXTENSION_TAIL,
    EXTENSION_ISLANDS = EXTENSION_TAIL + 2,
    EXTENSION_SUCCESSOR = EXTENSION_ISLANDS + 2,
    EXTENSION_CIPHER,
    EXTENSION_SCOPE,
    EXTENSION_UNSPENT,
};

/* What few flows need. */
struct extension {
    struct extension *next;
    uint32_t kind;
    uint32_t size;
    uint8_t data[];
};

enum flow_state {
    FLOW_HAS_EXTENSION = 1,                                 /* shifted by the kind */
    FLOW_HAS_ACTIVE_EXTENSION = (1 << EXTENSION_SCOPE) - 1, /* any packet may change it */
    FLOW_SENT_SYN = 1 << 9,
    FLOW_HAS_SEQUENCE = 1 << 11,
    FLOW_ISLAND_IS_SHORT = 1 << 13, /* its last lacks bytes at its head; see islands.h */
    FLOW_HAS_SCOPE = 1 << 15,       /* see connection.h */
    FLOW_SENT_OTHER = 1 << 17,
    FLOW_SENT_FIN = 1 << 19, /* and no data since; these six come in pairs too */
    FLOW_FINISHED = 3 * FLOW_SENT_FIN,
    FLOW_RESET = 1 << 21, /* likewise, by either end */
    FLOW_HAS_RULE_STATE = 1 << 22,
    FLOW_FOLLOWED = 1 << 23,
    FLOW_REPEATED = 1 << 24,
    FLOW_TOUCHED = 1 << 25,
    FLOW_WENT_BACK = 1 << 26, /* its latest packet was stamped before `last_ns` */
    FLOW_FORGOTTEN = 1 << 27,
};

/* Counting needs only the first cache line. */
struct flow {
    struct flow_key key;
    uint64_t last_ns;
    uint32_t state;
    struct rule_state rule_state;
    uint32_t queued_tick;

    uint32_t first_sequences[2]; /* a side's SYN's, or else its first packet's */
    uint32_t next_sequences[2];
    uint64_t tails[2]; /* as in flow metadata, but for the lowest byte; see cross_segment.c */
    uint64_t held;     /* its latest packet in the history, or 0 */
    struct extension *extensions;
    uint32_t next; /* in its queue, or among the free */
    uint32_t hash;
};

/* The pause that ends a flow. */
static inline uint64_t flow_timeout(const struct flow *flow, const struct flow_timeouts *timeouts)
{
    return (flow->state & FLOW_FOLLOWED) && (~flow->state & FLOW_FINISHED) ? timeouts->followed_ns
                                                                           : timeouts->other_ns;
}

static inline bool flow_has_ended(const struct flow *flow, const struct flow_timeouts *timeouts,
                                  uint64_t now_ns)
{
    return now_ns >= flow->last_ns && now_ns - flow->last_ns >= flow_timeout(flow, timeouts);
}

struct flow_slot {
    uint32_t hash;
    uint32_t flow; /* 0 in an empty one */
};

struct flow_table {
    struct flow *flows; /* from 1 */
    struct flow_slot *slots;
    unsigned slot_bits;
    uint32_t capacity;
    uint32_t ever_used;
    uint32_t first_free;
    uint32_t oldest_tick;     /* no flow was queued before this */
    bool uses_packet_time;    /* the packets come from a file */
    bool skips_gaps;          /* for this burst; see cross_segment.c */
    struct file_clock clock;  /* by which idle flows are forgotten; live, it is simply the time */
    struct stamp_range added; /* of the latest flows, which move a file's clock */
    size_t extension_bytes;
    size_t extension_budget;
    struct flow_queue {
        uint32_t first;
        uint32_t last;
        uint32_t size;
    } queues[RANKS];
    counter counts[FLOW_COUNT_KINDS];
};

/* It starts as zeros. On failure too, the caller clears it. */
int flow_table_init(struct flow_table *table, uint32_t capacity, size_t extension_budget,
                    bool uses_packet_time, struct error *error);
void flow_table_clear(struct flow_table *table);

static inline uint32_t flow_table_home(const struct flow_table *table, uint32_t hash)
{
    return hash >> (HASH_BITS - table->slot_bits);
}

static inline uint8_t flow_key_protocol(const struct flow_key *key)
{
    return (uint8_t)(key->words[KEY_WORDS - 1] >> KEY_PROTOCOL_SHIFT);
}

static inline bool flow_key_equals(const struct flow_key *one, const struct flow_key *other)
{
    uint64_t difference = 0;
#pragma GCC unroll 5
    for (int i = 0; i < KEY_WORDS; i++)
        difference |= one->words[i] ^ other->words[i];
    return !difference;
}

/* With a NULL key, the first that has the hash. The key is read only if there is one such. */
static inline struct flow *flow_table_find(const struct flow_table *table, uint32_t hash,
                                           const struct flow_key *key)
{
    uint32_t mask = (1u << table->slot_bits) - 1;
    for (uint32_t at = flow_table_home(table, hash); table->slots[at].flow; at = (at + 1) & mask) {
        struct flow *flow = &table->flows[table->slots[at].flow];
        if (table->slots[at].hash == hash && (!key || flow_key_equals(&flow->key, key)))
            return flow;
    }
    return NULL;
}

/* For prefetching, with no branch: the number of a flow that has the hash, if one is near its home,
 * and otherwise 0. */
static inline uint32_t flow_table_guess(const struct flow_table *table, uint32_t hash)
{
    uint32_t mask = (1u << table->slot_bits) - 1;
    uint32_t home = flow_table_home(table, hash);
    uint32_t number = 0;
#pragma GCC unroll 4
    for (uint32_t step = GUESSED_SLOTS; step--;) {
        struct flow_slot slot = table->slots[(home + step) & mask];
        uint32_t is_match = -(uint32_t)(slot.hash == hash);
        number = (slot.flow & is_match) | (number & ~is_match);
    }
    return number;
}

/* As flow_table_find. The table may have changed since the guess. */
static inline struct flow *flow_table_confirm(const struct flow_table *table, uint32_t guess,
                                              uint32_t hash, const struct flow_key *key)
{
    struct flow *flow = &table->flows[guess];
    return guess && !(flow->state & FLOW_FORGOTTEN) && flow_key_equals(&flow->key, key)
               ? flow
               : flow_table_find(table, hash, key);
}

/* All that a search needs, until the table next changes. */
struct flow_index {
    const struct flow_slot *slots;
    struct flow *flows;
    const struct flow_table *table;
    uint32_t shift;
    uint32_t mask;
};

static inline struct flow_index flow_table_index(const struct flow_table *table)
{
    return (struct flow_index){table->slots, table->flows, table, HASH_BITS - table->slot_bits,
                               (1u << table->slot_bits) - 1};
}

/* As flow_table_find with no key. Whether a flow is in its first slot or its second is a toss-up,
 * so that takes no branch. */
static inline struct flow *flow_index_guess(const struct flow_index *index, uint32_t hash)
{
    uint32_t home = hash >> index->shift;
    if (!index->slots[home].flow)
        return NULL;
    struct flow_slot slot = index->slots[(home + (index->slots[home].hash != hash)) & index->mask];
    return !slot.flow          ? NULL
           : slot.hash == hash ? &index->flows[slot.flow]
                               : flow_table_find(index->table, hash, NULL);
}

/* Always succeeds, at another flow's cost if need be. */
struct flow *flow_table_add(struct flow_table *table, uint32_t hash, const struct flow_key *key,
                            uint64_t now_ns, const struct flow_timeouts *timeouts);

/* Live only. Forgets idle flows, looking at no more than `most` of each rank. */
void flow_table_sweep(struct flow_table *table, uint64_t now_ns,
                      const struct flow_timeouts *timeouts, unsigned most);

/* Makes it a new flow with the same key. */
void flow_restart(struct flow_table *table, struct flow *flow);

/* Whether extensions would take at most one part in `share` of their memory, with one more. */
bool flow_table_has_room(const struct flow_table *table, uint32_t size, unsigned share);

/* Returns NULL, and counts that, if there is no room. */
struct extension *flow_add_extension(struct flow_table *table, struct flow *flow, unsigned kind,
                                     uint32_t size);

/* NULL if it has none of the kind. */
struct extension *flow_extension(const struct flow *flow, unsigned kind);

/* Accepts NULL. A successor goes with its own extensions. */
void flow_drop_extension(struct flow_table *table, struct flow *flow, struct extension *extension);
