#include "flow/names/senders.h"

#include "base/clock.h"
#include "flow/table.h"

#define TIMEOUT_NS (120 * SECOND)
#define EXPIRIES_AT_ONCE 2

static uint32_t without_flags(uint32_t hash)
{
    return hash & ~(NAME_HASH_VALID | NAME_HASH_OPENS);
}

static struct sender_list *list_of(struct senders *senders, const struct sender *sender)
{
    return sender->is_midway ? &senders->midway : &senders->idle;
}

static void enlist(struct senders *senders, struct sender *sender)
{
    TAILQ_INSERT_TAIL(list_of(senders, sender), sender, by_age);
    senders->idle_count += !sender->is_midway;
}

static void delist(struct senders *senders, struct sender *sender)
{
    TAILQ_REMOVE(list_of(senders, sender), sender, by_age);
    senders->idle_count -= !sender->is_midway;
}

void senders_init(struct senders *senders, struct sender_index *index, unsigned shard_count)
{
    senders->index = index;
    senders->shard_count = shard_count;
    TAILQ_INIT(&senders->idle);
    TAILQ_INIT(&senders->midway);
}

void senders_clear(struct senders *senders)
{
    for (struct sender *sender;
         (sender = TAILQ_FIRST(&senders->idle)) || (sender = TAILQ_FIRST(&senders->midway));)
        senders_remove(senders, sender);
}

struct sender *senders_find(const struct senders *senders, uint32_t hash,
                            const struct flow_key *key)
{
    struct sender *sender = *sender_chain(senders->index, hash);
    while (sender &&
           (sender->hash != without_flags(hash) || (key && !flow_key_equals(&sender->key, key))))
        sender = sender->next;
    return sender;
}

void senders_refresh(struct senders *senders, uint32_t hash)
{
    uint32_t bit = open_filter_bit(hash);
    _Atomic uint64_t *word = &senders->index->open[bit / 64];
    uint64_t bits = atomic_load_explicit(word, memory_order_relaxed) & ~(UINT64_C(1) << bit % 64);
    for (const struct sender *each = *sender_chain(senders->index, hash); each; each = each->next)
        bits |= (uint64_t)(each->is_tcp && open_filter_bit(each->hash) == bit) << bit % 64;
    atomic_store_explicit(word, bits, memory_order_relaxed);
}

void senders_remove(struct senders *senders, struct sender *sender)
{
    struct sender **link = sender_chain(senders->index, sender->hash);
    while (*link != sender)
        link = &(*link)->next;
    *link = sender->next;
    delist(senders, sender);
    senders_refresh(senders, sender->hash);
    if (sender->is_tcp)
        stream_clear(&sender->stream, &senders->meter);
    else
        datagrams_clear(&sender->datagrams, &senders->meter);
    meter_free(&senders->meter, sender);
    counter_set(&senders->counts[NAMES_USED_BYTES], senders->meter.used_bytes);
}

static void expire(struct senders *senders, struct sender_list *list, uint64_t now_ns)
{
    struct sender *oldest;
    for (int left = EXPIRIES_AT_ONCE;
         left && (oldest = TAILQ_FIRST(list)) && oldest->last_ns + TIMEOUT_NS < now_ns; left--) {
        counter_add(&senders->counts[NAMES_TIMED_OUT], oldest->is_midway);
        senders_remove(senders, oldest);
    }
}

struct sender *senders_add(struct senders *senders, uint32_t hash, const struct flow_key *key,
                           bool is_tcp, uint64_t now_ns)
{
    /* One wild timestamp in a file expires nothing. */
    expire(senders, &senders->idle, MIN(now_ns, senders->added_ns));
    expire(senders, &senders->midway, MIN(now_ns, senders->added_ns));
    senders->added_ns = now_ns;
    struct sender **chain = sender_chain(senders->index, hash);
    struct sender *sender = meter_resize(&senders->meter, NULL, sizeof *sender);
    *sender = (struct sender){*chain, without_flags(hash), is_tcp, .key = *key, .datagrams = {0}};
    *chain = sender;
    enlist(senders, sender);
    return sender;
}

void senders_touch(struct senders *senders, struct sender *sender, uint64_t now_ns)
{
    delist(senders, sender);
    sender->last_ns = now_ns;
    sender->is_midway = sender->is_tcp ? stream_is_midway(&sender->stream)
                                       : datagrams_are_midway(&sender->datagrams);
    enlist(senders, sender);
    if (senders->idle_count > IDLE_SENDERS_MOST / senders->shard_count)
        senders_remove(senders, TAILQ_FIRST(&senders->idle));
    while (senders->meter.used_bytes > SENDERS_MOST_BYTES / senders->shard_count) {
        /* An idle sender may hold the start of a long header. */
        bool is_midway = !TAILQ_EMPTY(&senders->midway);
        counter_add(&senders->counts[NAMES_EVICTED], is_midway);
        senders_remove(senders, TAILQ_FIRST(is_midway ? &senders->midway : &senders->idle));
    }
    counter_set(&senders->counts[NAMES_USED_BYTES], senders->meter.used_bytes);
}
