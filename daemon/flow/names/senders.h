/* Remembers senders, the ends of flows whose later packets may have a part in a name. It is apart
 * from the flow table, so that a flood of hellos costs no flow its place. One thread at a time.
 *
 * Ranks keep one kind of flood from displacing the usual unfinished hello. */
#pragma once

#include <sys/queue.h>

#include "base/counter.h"
#include "block/flow_metadata.h"
#include "flow/names/datagrams.h"
#include "flow/names/stream.h"
#include "stats/counters.h"

/* Over all shards. */
#define SENDERS_MOST_BYTES (256 * MIB)
#define IDLE_SENDERS_MOST 262144
#define SENDER_CHAIN_BITS 18
#define OPEN_FILTER_BITS 23

enum sender_rank {
    SENDER_IDLE,  /* no name would be lost with it, as after its SYN; these have their own limit */
    SENDER_BULKY, /* it takes more memory than a usual hello, which one small packet can cause */
    SENDER_MIDWAY,
    SENDER_RANKS,
};

struct sender {
    struct sender *next; /* in its chain */
    uint32_t hash;       /* a name hash, with no flag but its direction */
    bool is_tcp;
    uint8_t rank; /* an enum sender_rank */
    TAILQ_ENTRY(sender) by_age;
    uint64_t last_ns;
    struct unspent *unspent; /* or NULL */
    struct flow_key key;
    union {
        struct stream stream;
        struct datagrams datagrams;
    };
};

/* What the shards share. Each has the parts for the hashes with its own top bits. */
struct sender_index {
    struct sender *chains[1 << SENDER_CHAIN_BITS];
    /* A bit for each hash of a TCP sender. Any thread may read it. */
    _Atomic uint64_t open[(1 << OPEN_FILTER_BITS) / 64];
};

struct senders {
    struct sender_index *index;
    unsigned shard_count;
    struct meter meter;
    size_t idle_count;
    uint64_t added_ns; /* of the latest sender's first packet */
    TAILQ_HEAD(sender_list, sender) ranks[SENDER_RANKS];
    counter counts[NAME_COUNT_KINDS];
} CACHE_ALIGNED;

static inline uint32_t open_filter_bit(uint32_t hash)
{
    return (hash >> (32 - OPEN_FILTER_BITS)) ^ !!(hash & NAME_HASH_REVERSED);
}

static inline bool sender_may_be_open(const struct sender_index *index, uint32_t hash)
{
    uint32_t bit = open_filter_bit(hash);
    return atomic_load_explicit(&index->open[bit / 64], memory_order_relaxed) >> bit % 64 & 1;
}

PREFETCHING void sender_prefetch_filter(const struct sender_index *index, uint32_t hash)
{
    __builtin_prefetch(&index->open[open_filter_bit(hash) / 64], 0, 2);
}

/* Any thread. It holds until senders_refresh. */
static inline void sender_expect(struct sender_index *index, uint32_t hash)
{
    uint32_t bit = open_filter_bit(hash);
    if (!sender_may_be_open(index, hash))
        index->open[bit / 64] |= UINT64_C(1) << bit % 64;
}

static inline struct sender **sender_chain(struct sender_index *index, uint32_t hash)
{
    return &index->chains[hash >> (32 - SENDER_CHAIN_BITS)];
}

void senders_init(struct senders *senders, struct sender_index *index, unsigned shard_count);
void senders_clear(struct senders *senders);

/* With a NULL key, the first that has the hash. */
struct sender *senders_find(const struct senders *senders, uint32_t hash,
                            const struct flow_key *key);

/* The caller fills in its stream, if it has one. */
struct sender *senders_add(struct senders *senders, uint32_t hash, const struct flow_key *key,
                           bool is_tcp, uint64_t now_ns);

/* After each of its packets. Any sender may then be forgotten, to keep within the limits. */
void senders_touch(struct senders *senders, struct sender *sender, uint64_t now_ns);

void senders_remove(struct senders *senders, struct sender *sender);

/* Sets the filter's bit for a hash by the senders that there are. */
void senders_refresh(struct senders *senders, uint32_t hash);
