#include "flow/names/finder.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/no_fork.h"
#include "base/prefetch.h"
#include "block/deal.h"
#include "flow/names/defrag.h"
#include "flow/names/packet.h"
#include "flow/plan.h"

#define THREAD_POOL_PACKETS_LEAST 4096
#define THREAD_POOL_ITEMS_LEAST 32
/* Memory is asked for in three steps, each this many packets ahead of the next. */
#define LOOK_AHEAD ((ptrdiff_t)6)
#define TIMES_PER_LINE (CACHE_LINE / (uint32_t)sizeof(uint64_t))
#define HELLO_BYTES 1536
#define ITEMS_BETWEEN_CLOCKS 8
/* Reading the gauge takes cache lines from the receive threads. */
#define GAUGE_PAUSE_NS (50 * US)
/* While the datapath is behind, reading takes one part in so many of the time that a burst spans.
 */
#define TIME_SHARE 4
/* A shard's pace is an average over about so many bursts. */
#define PACE_BURSTS 4

/* A packet that has a name hash. */
struct noted {
    uint32_t hash;
    uint32_t index;
};

struct name_finder {
    bool is_exact;
    unsigned shard_count; /* a power of two */
    struct thread_pool *thread_pool;
    struct senders shards[DEAL_SHARDS_MOST];
    uint64_t item_ns[DEAL_SHARDS_MOST]; /* each shard's pace */
    struct sender_index index;
    struct defrag defrag;

    /* For this burst. */
    struct burst *burst;
    struct lag_gauge lag_gauge;
    uint64_t shard_time_ns;
    struct deal deal;
    uint8_t order[DEAL_SHARDS_MOST]; /* of the shards that have items, the slowest first */
    unsigned order_count;
    atomic_uint next_in_order CACHE_ALIGNED;
    atomic_bool has_matches[BURST_VIEWS]; /* by a view's number */
    uint32_t noted_counts[BURST_VIEWS];   /* likewise */
    struct noted noted[BURST_PACKETS];    /* from a view's place */
    atomic_uint match_count;
    uint32_t match_places[BURST_PACKETS];

    /* By a packet's place. */
    uint64_t rules[BURST_PACKETS];
    struct fragment_label labels[BURST_PACKETS];
    struct joined_packet *joined[BURST_PACKETS]; /* kept after reading only for its finds */
    struct find *finds[BURST_PACKETS];
    struct verdict verdicts[BURST_PACKETS];
};

struct name_finder *name_finder_new(bool exact, struct thread_pool *thread_pool)
{
    struct name_finder *finder =
        exact ? must(no_fork_map(sizeof *finder)) : no_fork_allocate(sizeof *finder);
    finder->is_exact = exact;
    finder->shard_count = exact ? 1 : DEAL_SHARDS_MOST;
    finder->thread_pool = thread_pool;
    defrag_init(&finder->defrag);
    for (unsigned i = 0; i < finder->shard_count; i++)
        senders_init(&finder->shards[i], &finder->index, finder->shard_count);
    return finder;
}

static void drop_matches(struct name_finder *finder)
{
    for (unsigned i = 0, count = atomic_exchange(&finder->match_count, 0); i < count; i++) {
        uint32_t place = finder->match_places[i];
        finds_free(finder->finds[place]);
        free(finder->joined[place]);
        finder->joined[place] = NULL;
        finder->finds[place] = NULL;
        finder->rules[place] = 0;
    }
}

void name_finder_free(struct name_finder *finder)
{
    if (!finder)
        return;
    drop_matches(finder);
    for (unsigned i = 0; i < finder->shard_count; i++)
        senders_clear(&finder->shards[i]);
    defrag_clear(&finder->defrag);
    no_fork_unmap(finder, sizeof *finder);
}

uint64_t name_finder_count(const struct name_finder *finder, enum name_count kind)
{
    uint64_t total = counter_get(&finder->defrag.counts[kind]);
    for (unsigned i = 0; i < finder->shard_count; i++)
        total += counter_get(&finder->shards[i].counts[kind]);
    return total;
}

static bool is_wanted(const struct block_view *view)
{
    return view->plan->naming & view->plan->listening[view->port];
}

static struct deal_item item_of(const struct block_view *view, struct noted packet)
{
    return (struct deal_item){view_time(view, packet.index), packet.hash, view->number,
                              (uint16_t)packet.index};
}

static uint32_t place_of(const struct name_finder *finder, const struct deal_item *item)
{
    const struct block_view *view = &finder->burst->views[item->view];
    return view->place + item->index - view->first;
}

/* Picks the fragments, and expects the senders that begin, which may have later packets in any of
 * the burst's views. Which packets have a hash is a toss-up, so noting them takes no branch. */
static void survey(void *context, unsigned number)
{
    struct name_finder *finder = context;
    const struct block_view view = *finder->burst->taken[number];
    uint32_t packet_count = is_wanted(&view) ? view.end - view.first : 0;
    prefetch_bytes_far(view.name_hashes + view.first, packet_count * sizeof *view.name_hashes);
    struct noted *noted = finder->noted + view.place;
    struct noted *end = noted;
    for (uint32_t index = view.first; index < view.first + packet_count; index++) {
        *end = (struct noted){READ_ONCE(view.name_hashes[index]), index};
        end += end->hash != 0;
    }
    finder->noted_counts[view.number] = (uint32_t)(end - noted);
    if (end - noted > packet_count / TIMES_PER_LINE)
        prefetch_bytes_far(view.times + view.first, packet_count * sizeof *view.times);

    for (const struct noted *each = noted; each < end; each++)
        sender_prefetch_filter(&finder->index, each->hash);

    struct deal_item picked[BLOCK_PACKETS];
    uint32_t count = 0;
    for (const struct noted *each = noted; each < end; each++) {
        if (each->hash & NAME_HASH_OPENS)
            sender_expect(&finder->index, each->hash);
        if (!(each->hash & NAME_HASH_FRAGMENT))
            continue;
        struct fragment_label *label = &finder->labels[view.place + each->index - view.first];
        if ((*label = defrag_label(&view, each->index, each->hash)).datagram)
            picked[count++] = item_of(&view, *each);
    }
    deal_give(&finder->deal, number, picked, count, NULL);
}

/* An item keeps NAME_HASH_FRAGMENT only if it has completed a packet. */
static void pick_packets(void *context, unsigned number)
{
    struct name_finder *finder = context;
    const struct block_view view = *finder->burst->taken[number];
    struct joined_packet *const *joined = finder->joined + view.place;
    struct noted *noted = finder->noted + view.place;
    uint32_t count = 0;
    for (uint32_t i = 0, most = finder->noted_counts[view.number]; i < most; i++) {
        struct noted each = noted[i];
        if (each.hash & NAME_HASH_FRAGMENT) {
            if (joined[each.index - view.first]) {
                noted[count++] = (struct noted){joined[each.index - view.first]->hash, each.index};
                continue;
            }
            each.hash &= ~NAME_HASH_FRAGMENT;
        }
        noted[count] = each;
        count += sender_may_be_open(&finder->index, each.hash) & each.hash;
    }
    struct deal_item picked[BLOCK_PACKETS];
    for (uint32_t i = 0; i < count; i++)
        picked[i] = item_of(&view, noted[i]);
    deal_give(&finder->deal, number, picked, count, NULL);
}

/* Most packets that are picked belong to a sender that has finished by their turn. */
static bool may_be_due(struct name_finder *finder, const struct deal_item *item)
{
    return (item->hash & NAME_HASH_OPENS) || *sender_chain(&finder->index, item->hash);
}

PREFETCHING void look_ahead(struct name_finder *finder, const uint16_t *slot, const uint16_t *end)
{
    const struct deal_item *items = finder->deal.items;
    const struct block_view *views = finder->burst->views;
    const struct deal_item *item;
    if (end - slot > 3 * LOOK_AHEAD)
        __builtin_prefetch(sender_chain(&finder->index, items[slot[3 * LOOK_AHEAD]].hash));
    if (end - slot > 2 * LOOK_AHEAD && may_be_due(finder, item = &items[slot[2 * LOOK_AHEAD]])) {
        __builtin_prefetch(*sender_chain(&finder->index, item->hash));
        __builtin_prefetch(&views[item->view].infos[item->index]);
    }
    if (end - slot > LOOK_AHEAD && may_be_due(finder, item = &items[slot[LOOK_AHEAD]])) {
        struct gpucap_info info = views[item->view].infos[item->index];
        prefetch_bytes_far(views[item->view].block + info.offset, MIN(info.size, HELLO_BYTES));
    }
}

static void read_item(struct name_finder *finder, struct senders *senders,
                      const struct deal_item *item)
{
    const struct block_view *view = &finder->burst->views[item->view];
    struct find *finds = NULL;
    uint32_t place = place_of(finder, item);
    uint64_t rules =
        name_packet_read(senders, view, item,
                         item->hash & NAME_HASH_FRAGMENT ? finder->joined[place] : NULL, &finds);
    if (!finds)
        return;
    finder->rules[place] = rules;
    finder->finds[place] = finds;
    finder->match_places[finder->match_count++] = place;
    finder->has_matches[item->view] = true;
}

/* Live, work that has used up its time stops while the datapath is behind. */
struct time_share {
    uint64_t deadline_ns; /* or 0 */
    unsigned items;
    bool is_spent;
};

static struct time_share begin_share(const struct name_finder *finder, uint64_t length_ns)
{
    return (struct time_share){.deadline_ns = finder->is_exact ? 0 : clock_now() + length_ns};
}

static void count_item(const struct name_finder *finder, struct time_share *share)
{
    if (!share->deadline_ns || share->items++ % ITEMS_BETWEEN_CLOCKS)
        return;
    uint64_t now_ns = clock_now();
    if (now_ns <= share->deadline_ns)
        return;
    share->is_spent = finder->lag_gauge.is_behind(finder->lag_gauge.context);
    share->deadline_ns = now_ns + GAUGE_PAUSE_NS;
}

/* For what `survey` has picked. */
static void join_fragments(struct name_finder *finder, uint64_t length_ns)
{
    const struct burst *burst = finder->burst;
    const uint16_t *end;
    const uint16_t *slot = deal_take(&finder->deal, 0, &end);
    struct time_share share = begin_share(finder, length_ns);
    for (; slot < end && !share.is_spent; slot++) {
        const struct deal_item *item = &finder->deal.items[*slot];
        uint32_t place = place_of(finder, item);
        struct fragment_label label = finder->labels[place];
        /* Which senders may be open depends on where the burst ends. */
        if (!finder->is_exact && !(label.hash & NAME_HASH_OPENS) &&
            !sender_may_be_open(&finder->index, label.hash))
            label.hash = 0;
        struct joined_packet *joined = finder->joined[place] =
            defrag_take(&finder->defrag, &burst->views[item->view], item->index, label);
        if (joined && (joined->hash & NAME_HASH_OPENS))
            sender_expect(&finder->index, joined->hash);
        count_item(finder, &share);
    }
    counter_add(&finder->defrag.counts[NAMES_SKIPPED], (uint64_t)(end - slot));
}

static void run_shard(struct name_finder *finder, unsigned number)
{
    struct senders *senders = &finder->shards[number];
    const uint16_t *end;
    const uint16_t *slot = deal_take(&finder->deal, number, &end);
    struct time_share share = begin_share(finder, finder->shard_time_ns);
    for (; slot < end; slot++) {
        const struct deal_item *item = &finder->deal.items[*slot];
        if (!share.is_spent)
            look_ahead(finder, slot, end);
        bool opens = item->hash & NAME_HASH_OPENS;
        bool is_due = opens || senders_find(senders, item->hash, NULL);
        if (is_due && share.is_spent) {
            counter_add(&senders->counts[NAMES_SKIPPED], 1);
        } else if (is_due) {
            read_item(finder, senders, item);
            count_item(finder, &share);
        }
        if (opens)
            senders_refresh(senders, item->hash);
        if ((item->hash & NAME_HASH_FRAGMENT) && !finder->finds[place_of(finder, item)]) {
            free(finder->joined[place_of(finder, item)]);
            finder->joined[place_of(finder, item)] = NULL;
        }
    }
}

static uint32_t shard_items(const struct name_finder *finder, unsigned shard)
{
    return finder->deal.starts[shard + 1] - finder->deal.starts[shard];
}

/* A few busy flows make some shards several times as slow as others. If one of those came last, all
 * the other threads would wait for it. */
static void order_shards(struct name_finder *finder)
{
    uint64_t expected_ns[DEAL_SHARDS_MOST];
    finder->order_count = 0;
    finder->next_in_order = 0;
    for (unsigned shard = 0; shard < finder->shard_count; shard++) {
        if (!shard_items(finder, shard))
            continue;
        expected_ns[shard] = shard_items(finder, shard) * finder->item_ns[shard];
        unsigned at = finder->order_count++;
        for (; at && expected_ns[finder->order[at - 1]] < expected_ns[shard]; at--)
            finder->order[at] = finder->order[at - 1];
        finder->order[at] = (uint8_t)shard;
    }
}

static void take_shards(void *context, unsigned number)
{
    struct name_finder *finder = context;
    (void)number;
    for (unsigned at; (at = finder->next_in_order++) < finder->order_count;) {
        unsigned shard = finder->order[at];
        uint64_t start_ns = clock_now();
        run_shard(finder, shard);
        uint64_t item_ns = (clock_now() - start_ns) / shard_items(finder, shard);
        finder->item_ns[shard] =
            (finder->item_ns[shard] * (PACE_BURSTS - 1) + item_ns) / PACE_BURSTS;
    }
}

static void revise_verdicts(void *context, unsigned number)
{
    struct name_finder *finder = context;
    struct block_view *view = finder->burst->taken[number];
    if (!atomic_exchange(&finder->has_matches[view->number], false))
        return;
    struct verdict *verdicts = finder->verdicts + view->place;
    uint32_t count = 0;
    for (uint32_t index = view->first, verdict = 0; index < view->end; index++) {
        uint64_t rules = finder->rules[view->place + index - view->first];
        if (verdict < view->verdict_count && view_index(view, verdict) == index)
            rules |= READ_ONCE(view->verdicts[verdict++].rules);
        if (rules)
            verdicts[count++] = (struct verdict){rules, index, 0};
    }
    view->verdicts = verdicts;
    view->verdict_count = count;
    view->finds = finder->finds + view->place;
}

static uint64_t burst_span_ns(const struct burst *burst)
{
    uint64_t span_ns = 0;
    for (const struct run *run = burst->runs; run < burst->runs + burst->run_count; run++)
        if (run->view_count && run->last_ns > run->views->first_ns)
            span_ns = MAX(span_ns, run->last_ns - run->views->first_ns);
    return span_ns;
}

void name_finder_run(struct name_finder *finder, struct burst *burst, struct lag_gauge lag_gauge)
{
    struct thread_pool *thread_pool =
        burst->packet_count >= THREAD_POOL_PACKETS_LEAST ? finder->thread_pool : NULL;
    drop_matches(finder);
    finder->burst = burst;
    finder->lag_gauge = lag_gauge;
    finder->deal.burst = burst;
    finder->deal.shard_count = 1;
    thread_pool_run(thread_pool, survey, finder, burst->view_count);
    if (deal_count(&finder->deal))
        join_fragments(finder, burst_span_ns(burst) / TIME_SHARE);
    finder->deal.shard_count = finder->shard_count;
    thread_pool_run(thread_pool, pick_packets, finder, burst->view_count);
    uint32_t item_count = deal_count(&finder->deal);
    if (!item_count)
        return;
    struct thread_pool *readers =
        item_count >= THREAD_POOL_ITEMS_LEAST ? finder->thread_pool : NULL;
    finder->shard_time_ns =
        burst_span_ns(burst) * thread_pool_size(readers) / TIME_SHARE / DEAL_SHARDS_MOST;
    order_shards(finder);
    thread_pool_run(readers, take_shards, finder, thread_pool_size(readers));
    if (finder->match_count)
        thread_pool_run(thread_pool, revise_verdicts, finder, burst->view_count);
}
