#include "flow/dedup.h"

#include "base/no_fork.h"
#include "base/prefetch.h"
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
    uint64_t heard;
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
    uint64_t rules;  /* its verdict's; for a copy, those that are left */
    uint64_t barred; /* by rules without flows */
    bool is_copy;
    bool has_flow; /* these two are for a copy: whether those stages need it */
    bool has_name;
};

struct dedup {
    bool is_exact;
    struct thread_pool *thread_pool;
    struct dedup_shard shards[DEAL_SHARDS_MOST];
    struct deal deal;
    atomic_bool has_changes[BURST_VIEWS]; /* to its verdicts, by a view's number */

    /* By a packet's place. */
    struct arrival arrivals[BURST_PACKETS];
    struct verdict verdicts[BURST_PACKETS];
    struct earlier earlier[BURST_PACKETS];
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
    uint64_t any_barred = 0;
    prefetch_bytes_to_write(&dedup->arrivals[view.place], count * sizeof *dedup->arrivals);
    for (uint32_t i = 0, verdict = 0; i < count; i++) {
        uint32_t index = view.first + i;
        uint64_t rules = 0;
        if (verdict < view.verdict_count && view_index(&view, verdict) == index)
            rules = READ_ONCE(view.verdicts[verdict++].rules);
        uint64_t barred = except_barred(&view, index, rules, rules & ~view.plan->stateful);
        any_barred |= barred;
        struct signature signature = view.signatures[index];
        dedup->arrivals[view.place + i] =
            (struct arrival){(uint64_t)signature.digest[1] << 32 | signature.digest[0],
                             rules & ~barred, .barred = barred};
        items[i] = (struct deal_item){view_time(&view, index), signature.digest[2], view.number,
                                      (uint16_t)index};
    }
    dedup->has_changes[view.number] = any_barred != 0;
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

/* Returns a new sighting, which the caller fills in but for its link. */
static struct sighting *remember(struct dedup_shard *shard, const struct deal_item *item,
                                 uint64_t window_ns)
{
    struct sighting *place = &shard->ring[++shard->latest & shard->mask];
    if (shard->live_count <= shard->mask)
        shard->live_count++;
    else if (is_within(place, item->time_ns, window_ns))
        counter_add(&shard->counts[DEDUP_EVICTED], 1);
    __builtin_prefetch(&shard->ring[(shard->latest + LOOK_AHEAD) & shard->mask], 1);
    place->earlier = shard->newest[item->hash & shard->mask];
    shard->newest[item->hash & shard->mask] = shard->latest;
    return place;
}

static bool goes_on(const struct arrival *copy)
{
    return copy->rules || copy->has_flow;
}

/* Leaves the copy what the rules need of it. */
static void narrow(const struct flow_plan *plan, const struct sighting *first,
                   const struct sighting *copy, struct arrival *arrival)
{
    uint64_t fresh = copy->met & ~first->met;
    for (uint64_t rules = fresh ? first->met & plan->all : 0; rules;)
        fresh &= ~plan->rules[take_lowest_bit(&rules)].covered;
    uint64_t hearing = copy->heard & ~first->heard;
    uint64_t reading = hearing | (copy->expressed & ~first->expressed);
    arrival->is_copy = true;
    arrival->has_name = reading & plan->naming;
    arrival->has_flow = arrival->has_name || (reading & plan->splitting) ||
                        ((hearing | fresh) & plan->stateful) || (fresh & plan->excepting_flows);
    /* Kernels' own bits only say that they have answers. */
    arrival->rules =
        (fresh & plan->all) || arrival->has_flow ? fresh | (copy->met & ~plan->all) : 0;
    /* The flow table takes these away again, once they have kept it from others. */
    if (arrival->has_flow && plan->stateful)
        arrival->rules |= copy->met & plan->excepted;
}

static size_t place_of(const struct block_view *view, uint32_t index)
{
    return view->place + index - view->first;
}

/* Returns whether nothing is left of it. */
static bool take_copy(struct dedup *dedup, const struct flow_plan *plan, size_t place,
                      struct sighting *first, const struct sighting *copy)
{
    narrow(plan, first, copy, &dedup->arrivals[place]);
    bool is_left = goes_on(&dedup->arrivals[place]);
    if (is_left)
        dedup->earlier[place] =
            (struct earlier){first->met, first->heard,
                             copy->time_ns - MIN(copy->time_ns, first->time_ns), first->ports};
    first->met |= copy->met;
    first->heard |= copy->heard;
    first->expressed |= copy->expressed;
    first->ports |= copy->ports;
    return !is_left;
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
    __builtin_prefetch(&dedup->arrivals[place_of(view, item->index)]);
    if (has_expressed(view))
        __builtin_prefetch(&view->expressed[item->index]);
}

PREFETCHING void ask_late(const struct dedup_shard *shard, const struct deal_item *item)
{
    uint32_t number = shard->newest[item->hash & shard->mask];
    const struct sighting *sighting =
        &shard->ring[(shard->latest - number < shard->live_count ? number : shard->latest) &
                     shard->mask];
    __builtin_prefetch(&sighting->digest);
    __builtin_prefetch(&sighting->earlier);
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
        size_t place = place_of(view, item->index);
        const struct arrival *arrival = &dedup->arrivals[place];
        struct sighting *first = find(shard, item, arrival->digest, view->plan->dedup_ns);
        struct sighting copy;
        struct sighting *own = first ? &copy : remember(shard, item, view->plan->dedup_ns);
        own->digest = arrival->digest;
        own->time_ns = item->time_ns;
        own->met = arrival->rules;
        own->heard = view->plan->listening[view->port] & ~arrival->barred;
        own->expressed = has_expressed(view) ? READ_ONCE(view->expressed[item->index]) : 0;
        own->ports = 1u << view->port;
        if (!first)
            continue;
        duplicates += take_copy(dedup, view->plan, place, first, &copy);
        if (!dedup->has_changes[item->view])
            dedup->has_changes[item->view] = true;
    }
    counter_add(&shard->counts[DEDUP_DUPLICATES], duplicates);
}

static void hide_copy(const struct block_view *view, uint32_t index, const struct arrival *arrival)
{
    if (view->flow_hashes && !arrival->has_flow)
        view->flow_hashes[index] = 0;
    if (view->plan->naming && !arrival->has_name)
        view->name_hashes[index] = 0;
    if (!goes_on(arrival))
        view->signatures[index].balance_hash = 0;
}

static void revise_view(void *context, unsigned number)
{
    struct dedup *dedup = context;
    struct block_view *view = dedup->deal.burst->taken[number];
    if (!dedup->has_changes[view->number])
        return;
    const struct arrival *arrivals = dedup->arrivals + view->place;
    struct verdict *verdicts = dedup->verdicts + view->place;
    struct earlier *earlier = dedup->earlier + view->place;
    uint32_t count = 0;
    bool has_copies = false;
    for (uint32_t i = 0; i < view->end - view->first; i++) {
        verdicts[count] = (struct verdict){arrivals[i].rules, view->first + i, 0};
        count += arrivals[i].rules != 0;
        has_copies |= arrivals[i].is_copy && goes_on(&arrivals[i]);
        if (arrivals[i].is_copy)
            hide_copy(view, view->first + i, &arrivals[i]);
    }
    for (uint32_t i = 0; has_copies && i < view->end - view->first; i++)
        if (!arrivals[i].is_copy || !goes_on(&arrivals[i]))
            earlier[i] = (struct earlier){0};
    view->verdicts = verdicts;
    view->verdict_count = count;
    view->earlier = has_copies ? earlier : NULL;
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
