#include "flow/dedup.h"

#include "base/no_fork.h"
#include "block/deal.h"
#include "flow/except.h"

/* A packet's share of the window, at the highest rate that the memory is sized for. */
#define PACKET_NS 5
#define SIGHTINGS_LEAST (1u << 16)
#define SIGHTINGS_MOST (1u << 23)
#define THREAD_POOL_PACKETS_LEAST 2048
#define EXPIRY_STEP 256
/* Memory is asked for in two steps, each this many packets ahead of the next. */
#define LOOK_AHEAD ((ptrdiff_t)12)

/* A packet and its copies so far. */
struct sighting {
    uint64_t digest;
    uint64_t
        time_ns; /* of the first, so that a packet which is sent for ever is not lost for ever */
    uint64_t met;
    uint64_t expressed;
    uint32_t ports;
    uint32_t earlier; /* in its chain */
};

/* Sightings are numbered, and the oldest make way. The numbers wrap around. */
struct dedup_shard {
    struct sighting *ring;
    uint32_t *newest; /* of each chain */
    uint32_t mask;
    uint32_t latest;
    uint32_t live_count;
    counter counts[DEDUP_COUNT_KINDS];
} CACHE_ALIGNED;

struct arrival {
    uint64_t digest;
    uint64_t rules;         /* its verdict's; for a copy, those that are left */
    uint32_t earlier_ports; /* not 0 for a copy */
    bool has_flow;          /* these two are for a copy: whether those stages need it */
    bool has_name;
};

struct dedup {
    bool is_exact;
    struct thread_pool *thread_pool;
    struct dedup_shard shards[DEAL_SHARDS_MOST];
    struct deal deal;

    /* By a packet's place. */
    struct arrival arrivals[BURST_PACKETS];
    struct verdict verdicts[BURST_PACKETS];
    uint32_t earlier_ports[BURST_PACKETS];
};

static size_t shard_bytes(size_t sighting_count)
{
    return sighting_count * (sizeof(struct sighting) + sizeof(uint32_t));
}

struct dedup *dedup_new(uint64_t window_ns, bool exact, struct thread_pool *thread_pool)
{
    struct dedup *dedup =
        exact ? must(no_fork_map(sizeof *dedup)) : no_fork_allocate(sizeof *dedup);
    dedup->is_exact = exact;
    dedup->thread_pool = thread_pool;
    dedup->deal.shard_count = exact ? 1 : DEAL_SHARDS_MOST;
    uint32_t count = SIGHTINGS_LEAST;
    while (count < MIN(window_ns / PACKET_NS, SIGHTINGS_MOST))
        count *= 2;
    size_t all_bytes = shard_bytes(count);
    uint8_t *memory = exact ? must(no_fork_map(all_bytes)) : no_fork_allocate(all_bytes);
    count /= dedup->deal.shard_count;
    for (unsigned i = 0; i < dedup->deal.shard_count; i++) {
        struct dedup_shard *shard = &dedup->shards[i];
        shard->ring = (struct sighting *)(memory + i * shard_bytes(count));
        shard->newest = (uint32_t *)(shard->ring + count);
        shard->mask = count - 1;
    }
    return dedup;
}

void dedup_free(struct dedup *dedup)
{
    if (dedup)
        no_fork_unmap(dedup->shards->ring,
                      dedup->deal.shard_count * shard_bytes(dedup->shards->mask + 1));
    no_fork_unmap(dedup, sizeof *dedup);
}

uint64_t dedup_count(const struct dedup *dedup, enum dedup_count kind)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < dedup->deal.shard_count; i++)
        total += counter_get(&dedup->shards[i].counts[kind]);
    return total;
}

static void survey(void *context, unsigned number)
{
    struct dedup *dedup = context;
    const struct block_view view = *dedup->deal.burst->taken[number];
    struct deal_item items[BLOCK_PACKETS];
    uint32_t count = view.plan->dedup_ns ? view.end - view.first : 0;
    for (uint32_t i = 0, verdict = 0; i < count; i++) {
        uint32_t index = view.first + i;
        uint64_t rules = 0;
        if (verdict < view.verdict_count && view_index(&view, verdict) == index)
            rules = except_stateless(&view, index, READ_ONCE(view.verdicts[verdict++].rules));
        struct signature signature = view.signatures[index];
        dedup->arrivals[view.place + i] = (struct arrival){
            (uint64_t)signature.digest[1] << 32 | signature.digest[0], .rules = rules};
        items[i] = (struct deal_item){view_time(&view, index), signature.digest[2], view.number,
                                      (uint16_t)index};
    }
    deal_give(&dedup->deal, number, items, count);
}

static bool is_within(const struct sighting *sighting, uint64_t time_ns, uint64_t window_ns)
{
    return MAX(sighting->time_ns, time_ns) - MIN(sighting->time_ns, time_ns) <= window_ns;
}

/* Only to keep the chains short. A file's times may go back, so it forgets nothing early. */
static void expire(struct dedup_shard *shard, uint64_t time_ns, uint64_t window_ns)
{
    while (shard->live_count > EXPIRY_STEP &&
           shard->ring[(shard->latest - shard->live_count + EXPIRY_STEP) & shard->mask].time_ns +
                   window_ns <
               time_ns)
        shard->live_count -= EXPIRY_STEP;
}

static struct sighting *find(const struct dedup_shard *shard, const struct deal_item *item,
                             uint64_t digest, uint64_t window_ns)
{
    uint32_t number = shard->newest[item->hash & shard->mask];
    /* A link from a lap of the numbers ago could lead forwards. */
    for (uint32_t least_age = 0, age;
         (age = shard->latest - number) < shard->live_count && age >= least_age;
         least_age = age + 1) {
        struct sighting *sighting = &shard->ring[number & shard->mask];
        if (sighting->digest == digest)
            return is_within(sighting, item->time_ns, window_ns) ? sighting : NULL;
        number = sighting->earlier;
    }
    return NULL;
}

static void remember(struct dedup_shard *shard, uint32_t hash, struct sighting sighting,
                     uint64_t window_ns)
{
    struct sighting *place = &shard->ring[++shard->latest & shard->mask];
    if (shard->live_count <= shard->mask)
        shard->live_count++;
    else if (is_within(place, sighting.time_ns, window_ns))
        counter_add(&shard->counts[DEDUP_EVICTED], 1);
    __builtin_prefetch(&shard->ring[(shard->latest + LOOK_AHEAD) & shard->mask], 1);
    *place = sighting;
    place->earlier = shard->newest[hash & shard->mask];
    shard->newest[hash & shard->mask] = shard->latest;
}

/* Returns whether nothing is left of the copy. */
static bool narrow(const struct flow_plan *plan, struct sighting *first, struct sighting copy,
                   struct arrival *arrival)
{
    uint64_t fresh = copy.met & ~first->met;
    for (uint64_t rules = fresh ? first->met & plan->all : 0; rules;)
        fresh &= ~plan->rules[take_lowest_bit(&rules)].covered;
    uint64_t hearing = copy.ports & ~first->ports ? flow_plan_hearing(plan, copy.ports) &
                                                        ~flow_plan_hearing(plan, first->ports)
                                                  : 0;
    uint64_t reading = hearing | (copy.expressed & ~first->expressed);
    arrival->has_name = reading & plan->naming;
    arrival->has_flow =
        arrival->has_name || (reading & plan->splitting) || ((hearing | fresh) & plan->stateful);
    /* Kernels' own bits only say that they have answers. */
    arrival->rules = (fresh & plan->all) || arrival->has_flow ? fresh | (copy.met & ~plan->all) : 0;
    arrival->earlier_ports = first->ports;
    first->met |= copy.met;
    first->expressed |= copy.expressed;
    first->ports |= copy.ports;
    return !arrival->rules && !arrival->has_flow;
}

static struct arrival *arrival_of(struct dedup *dedup, const struct deal_item *item)
{
    const struct block_view *view = &dedup->deal.burst->views[item->view];
    return &dedup->arrivals[view->place + item->index - view->first];
}

static bool has_expressed(const struct block_view *view)
{
    return view->plan->naming | view->plan->splitting;
}

PREFETCHING void ask_early(struct dedup *dedup, const struct dedup_shard *shard,
                           const struct deal_item *item)
{
    const struct block_view *view = &dedup->deal.burst->views[item->view];
    __builtin_prefetch(&shard->newest[item->hash & shard->mask], 1);
    __builtin_prefetch(arrival_of(dedup, item));
    if (has_expressed(view))
        __builtin_prefetch(&view->expressed[item->index]);
}

PREFETCHING void ask_late(const struct dedup_shard *shard, const struct deal_item *item)
{
    uint32_t number = shard->newest[item->hash & shard->mask];
    __builtin_prefetch(
        &shard->ring[(shard->latest - number < shard->live_count ? number : shard->latest) &
                     shard->mask]);
}

static void run_shard(void *context, unsigned number)
{
    struct dedup *dedup = context;
    struct dedup_shard *shard = &dedup->shards[number];
    const struct block_view *views = dedup->deal.burst->views;
    const struct deal_item *end;
    const struct deal_item *item = deal_take(&dedup->deal, number, &end);
    uint64_t duplicates = 0;
    if (item < end && !dedup->is_exact)
        expire(shard, item->time_ns, views[item->view].plan->dedup_ns);
    for (const struct deal_item *ahead = item; ahead < end && ahead < item + 2 * LOOK_AHEAD;
         ahead++)
        ask_early(dedup, shard, ahead);
    for (; item < end; item++) {
        if (end - item > 2 * LOOK_AHEAD)
            ask_early(dedup, shard, item + 2 * LOOK_AHEAD);
        if (end - item > LOOK_AHEAD)
            ask_late(shard, item + LOOK_AHEAD);
        const struct block_view *view = &views[item->view];
        struct arrival *arrival = arrival_of(dedup, item);
        struct sighting own = {arrival->digest, item->time_ns, arrival->rules,
                               has_expressed(view) ? READ_ONCE(view->expressed[item->index]) : 0,
                               .ports = 1u << view->port};
        struct sighting *first = find(shard, item, own.digest, view->plan->dedup_ns);
        if (first)
            duplicates += narrow(view->plan, first, own, arrival);
        else
            remember(shard, item->hash, own, view->plan->dedup_ns);
    }
    counter_add(&shard->counts[DEDUP_DUPLICATES], duplicates);
}

static void hide_copy(const struct block_view *view, uint32_t index, const struct arrival *arrival)
{
    if (view->flow_hashes && !arrival->has_flow)
        view->flow_hashes[index] = 0;
    if (view->plan->naming && !arrival->has_name)
        view->name_hashes[index] = 0;
    if (!arrival->rules && !arrival->has_flow)
        view->signatures[index].balance_hash = 0;
}

static void revise_view(void *context, unsigned number)
{
    struct dedup *dedup = context;
    struct block_view *view = dedup->deal.burst->taken[number];
    if (!view->plan->dedup_ns)
        return;
    const struct arrival *arrivals = dedup->arrivals + view->place;
    struct verdict *verdicts = dedup->verdicts + view->place;
    uint32_t *earlier_ports = dedup->earlier_ports + view->place;
    uint32_t count = 0;
    bool has_copies = false;
    for (uint32_t i = 0; i < view->end - view->first; i++) {
        verdicts[count] = (struct verdict){arrivals[i].rules, view->first + i, 0};
        count += arrivals[i].rules != 0;
        earlier_ports[i] = arrivals[i].earlier_ports;
        has_copies |= arrivals[i].earlier_ports && (arrivals[i].rules || arrivals[i].has_flow);
        if (arrivals[i].earlier_ports)
            hide_copy(view, view->first + i, &arrivals[i]);
    }
    view->verdicts = verdicts;
    view->verdict_count = count;
    view->earlier_ports = has_copies ? earlier_ports : NULL;
}

void dedup_run(struct dedup *dedup, struct burst *burst)
{
    struct thread_pool *thread_pool =
        burst->packet_count >= THREAD_POOL_PACKETS_LEAST ? dedup->thread_pool : NULL;
    dedup->deal.burst = burst;
    thread_pool_run(thread_pool, survey, dedup, burst->view_count);
    deal_count(&dedup->deal);
    thread_pool_run(thread_pool, run_shard, dedup, dedup->deal.shard_count);
    thread_pool_run(thread_pool, revise_view, dedup, burst->view_count);
}
