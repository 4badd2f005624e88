#include "flow/names/senders.h"

#include "base/clock.h"
#include "flow/table.h"

#define TIMEOUT_NS (120 * SECOND)
#define EXPIRIES_AT_ONCE 2
#define USUAL_MOST_BYTES (4 * KIB)

static uint32_t without_flags(uint32_t hash)
{
    return hash & ~(NAME_HASH_VALID | NAME_HASH_OPENS | NAME_HASH_FRAGMENT);
}

static void enlist(struct senders *senders, struct sender *sender)
{
    TAILQ_INSERT_TAIL(&senders->ranks[sender->rank], sender, by_age);
    senders->idle_count += sender->rank == SENDER_IDLE;
}

static void delist(struct senders *senders, struct sender *sender)
{
    TAILQ_REMOVE(&senders->ranks[sender->rank], sender, by_age);
    senders->idle_count -= sender->rank == SENDER_IDLE;
}

/* The first to give up for lack of memory, or NULL if there is none. */
static struct sender *least_wanted(const struct senders *senders)
{
    static const enum sender_rank order[] = {SENDER_BULKY, SENDER_MIDWAY, SENDER_IDLE};
    struct sender *sender = NULL;
    for (size_t i = 0; i < COUNT_OF(order) && !sender; i++)
        sender = TAILQ_FIRST(&senders->ranks[order[i]]);
    return sender;
}

void senders_init(struct senders *senders, struct sender_index *index, unsigned shard_count)
{
    senders->index = index;
    senders->shard_count = shard_count;
    for (int rank = 0; rank < SENDER_RANKS; rank++)
        TAILQ_INIT(&senders->ranks[rank]);
}

void senders_clear(struct senders *senders)
{
    for (struct sender *sender; (sender = least_wanted(senders));)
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
    uint64_t before = atomic_load_explicit(word, memory_order_relaxed);
    uint64_t bits = before & ~(UINT64_C(1) << bit % 64);
    for (const struct sender *each = *sender_chain(senders->index, hash); each; each = each->next)
        bits |= (uint64_t)(each->is_tcp && open_filter_bit(each->hash) == bit) << bit % 64;
    /* Every core reads that line. */
    if (bits != before)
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
    meter_free(&senders->meter, sender->unspent);
    meter_free(&senders->meter, sender);
    counter_set(&senders->counts[NAMES_USED_BYTES], senders->meter.used_bytes);
}

static void expire(struct senders *senders, struct sender_list *list, uint64_t now_ns)
{
    struct sender *oldest;
    for (int left = EXPIRIES_AT_ONCE;
         left && (oldest = TAILQ_FIRST(list)) && oldest->last_ns + TIMEOUT_NS < now_ns; left--) {
        counter_add(&senders->counts[NAMES_TIMED_OUT], oldest->rank != SENDER_IDLE);
        senders_remove(senders, oldest);
    }
}

struct sender *senders_add(struct senders *senders, uint32_t hash, const struct flow_key *key,
                           bool is_tcp, uint64_t now_ns)
{
    /* One wild timestamp in a file expires nothing. */
    for (int rank = 0; rank < SENDER_RANKS; rank++)
        expire(senders, &senders->ranks[rank], MIN(now_ns, senders->added_ns));
    senders->added_ns = now_ns;
    struct sender **chain = sender_chain(senders->index, hash);
    struct sender *sender = meter_resize(&senders->meter, NULL, sizeof *sender);
    *sender = (struct sender){*chain, without_flags(hash), is_tcp, .key = *key, .datagrams = {0}};
    *chain = sender;
    enlist(senders, sender);
    return sender;
}

static enum sender_rank rank_of(const struct sender *sender)
{
    uint32_t size = sender->is_tcp ? stream_held_bytes(&sender->stream)
                                   : datagrams_held_bytes(&sender->datagrams);
    if (size > USUAL_MOST_BYTES)
        return SENDER_BULKY;
    return (sender->is_tcp ? stream_is_midway(&sender->stream) : size) ? SENDER_MIDWAY
                                                                       : SENDER_IDLE;
}

void senders_touch(struct senders *senders, struct sender *sender, uint64_t now_ns)
{
    delist(senders, sender);
    sender->last_ns = now_ns;
    sender->rank = (uint8_t)rank_of(sender);
    enlist(senders, sender);
    if (senders->idle_count > IDLE_SENDERS_MOST / senders->shard_count)
        senders_remove(senders, TAILQ_FIRST(&senders->ranks[SENDER_IDLE]));
    while (senders->meter.used_bytes > SENDERS_MOST_BYTES / senders->shard_count) {
        struct sender *victim = least_wanted(senders);
        counter_add(&senders->counts[NAMES_EVICTED], victim->rank != SENDER_IDLE);
        senders_remove(senders, victim);
    }
    counter_set(&senders->counts[NAMES_USED_BYTES], senders->meter.used_bytes);
}
