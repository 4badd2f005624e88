#include "flow/dedup.h"

#include <string.h>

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
#define SURVEY_AHEAD 128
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
    uint64_t rules; /* its verdict's; for a copy, those that are left */
};

struct fate {
    bool is_copy : 1;
    bool has_flow : 1; /* these three are for a copy: whether those stages need it */
    bool has_name : 1;
    bool goes_on : 1;
};

struct dedup {
    bool is_exact;
    struct thread_pool *thread_pool;
    struct dedup_shard shards[DEAL_SHARDS_MOST];
    struct deal deal;
    atomic_bool has_changes[BURST_VIEWS]; /* to its verdicts, by a view's number */

    /* By a packet's slot in the deal, so that few cache lines go to more than one shard. */
    struct arrival arrivals[BURST_PACKETS];
    struct fate fates[BURST_PACKETS];
    uint64_t barred[BURST_PACKETS];    /* by rules without flows; only if a rule has `except` */
    uint64_t expressed[BURST_PACKETS]; /* only if has_expressed */

    /* By its place. */
    uint16_t slots[BURST_PACKETS];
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

static bool has_expressed(const struct flow_plan *plan)
{
    return plan->naming | plan->splitting;
}

static void survey(void *context, unsigned number)
{
    struct dedup *dedup = context;
    const struct block_view view = *dedup->deal.burst->taken[number];
    const struct flow_plan *plan = view.plan;
    struct deal_item items[BLOCK_PACKETS];
    uint16_t *slots = dedup->slots + view.place;
    uint32_t count = plan->dedup_ns ? view.end - view.first : 0;
    for (uint32_t i = 0, index = view.first; i < count; i++, index++) {
        __builtin_prefetch(&view.signatures[index] + SURVEY_AHEAD, 0, 2);
        __builtin_prefetch(&view.times[index] + SURVEY_AHEAD, 0, 2);
        __builtin_prefetch(&view.verdicts[MIN(i, view.verdict_count)], 0, 2);
        items[i] = (struct deal_item){view_time(&view, index), view.signatures[index].digest[2],
                                      view.number, (uint16_t)index};
    }
    deal_give(&dedup->deal, number, items, count, slots);

    prefetch_bytes_to_write(&dedup->arrivals[view.place], count * sizeof *dedup->arrivals);
    memset(&dedup->fates[view.place], 0, count * sizeof *dedup->fates);
    uint64_t any_barred = 0;
    for (uint32_t i = 0, index = view.first, verdict = 0; i < count; i++, index++) {
        uint64_t rules = 0;
        if (verdict < view.verdict_count && view_index(&view, verdict) == index)
            rules = READ_ONCE(view.verdicts[verdict++].rules);
        if (plan->excepted) {
            uint64_t barred = except_barred(&view, index, rules, rules & ~plan->stateful);
            any_barred |= dedup->barred[slots[i]] = barred;
            rules &= ~barred;
        }
        if (has_expressed(plan))
            dedup->expressed[slots[i]] = READ_ONCE(view.expressed[index]);
        const uint32_t *digest = view.signatures[index].digest;
        dedup->arrivals[slots[i]] = (struct arrival){(uint64_t)digest[1] << 32 | digest[0], rules};
    }
    dedup->has_changes[view.number] = any_barred != 0;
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

/* Leaves the copy what the rules need of it. */
static struct fate narrow(const struct flow_plan *plan, const struct sighting *first,
                          const struct sighting *copy, struct arrival *arrival)
{
    uint64_t fresh = copy->met & ~first->met;
    for (uint64_t rules = fresh ? first->met & plan->all : 0; rules;)
        fresh &= ~plan->rules[take_lowest_bit(&rules)].covered;
    uint64_t hearing = copy->heard & ~first->heard;
    uint64_t reading = hearing | (copy->expressed & ~first->expressed);
    bool has_name = reading & plan->naming;
    bool has_flow = has_name || (reading & plan->splitting) ||
                    ((hearing | fresh) & plan->stateful) || (fresh & plan->excepting_flows);
    /* Kernels' own bits only say that they have answers. */
    arrival->rules = (fresh & plan->all) || has_flow ? fresh | (copy->met & ~plan->all) : 0;
    /* The flow table takes these away again, once they have kept it from others. */
    if (has_flow && plan->stateful)
        arrival->rules |= copy->met & plan->excepted;
    return (struct fate){true, has_flow, has_name, arrival->rules || has_flow};
}

/* Returns whether nothing is left of it. */
static bool take_copy(struct dedup *dedup, uint16_t slot, struct sighting *first,
                      const struct sighting *copy)
{
    const struct deal_item *item = &dedup->deal.items[slot];
    const struct block_view *view = &dedup->deal.burst->views[item->view];
    struct fate fate = dedup->fates[slot] = narrow(view->plan, first, copy, &dedup->arrivals[slot]);
    if (fate.goes_on)
        dedup->earlier[view->place + item->index - view->first] =
            (struct earlier){first->met, first->heard,
                             copy->time_ns - MIN(copy->time_ns, first->time_ns), first->ports};
    if (!dedup->has_changes[item->view])
        dedup->has_changes[item->view] = true;
    first->met |= copy->met;
    first->heard |= copy->heard;
    first->expressed |= copy->expressed;
    first->ports |= copy->ports;
    return !fate.goes_on;
}

PREFETCHING void ask_early(struct dedup *dedup, const struct dedup_shard *shard, uint16_t slot)
{
    __builtin_prefetch(&shard->newest[dedup->deal.items[slot].hash & shard->mask], 1);
    __builtin_prefetch(&dedup->arrivals[slot]);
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
    const struct deal_item *items = dedup->deal.items;
    const uint16_t *end;
    const uint16_t *slot = deal_take(&dedup->deal, number, &end);
    uint64_t duplicates = 0;
    if (slot < end && !dedup->is_exact)
        expire(shard, items[*slot].time_ns, views[items[*slot].view].plan->dedup_ns);
    for (const uint16_t *ahead = slot; ahead < end && ahead < slot + 2 * LOOK_AHEAD; ahead++)
        ask_early(dedup, shard, *ahead);
    for (; slot < end; slot++) {
        if (end - slot > 2 * LOOK_AHEAD)
            ask_early(dedup, shard, slot[2 * LOOK_AHEAD]);
        if (end - slot > LOOK_AHEAD)
            ask_late(shard, &items[slot[LOOK_AHEAD]]);
        const struct deal_item *item = &items[*slot];
        const struct block_view *view = &views[item->view];
        const struct flow_plan *plan = view->plan;
        struct arrival arrival = dedup->arrivals[*slot];
        struct sighting *first = find(shard, item, arrival.digest, plan->dedup_ns);
        struct sighting copy;
        struct sighting *own = first ? &copy : remember(shard, item, plan->dedup_ns);
        own->digest = arrival.digest;
        own->time_ns = item->time_ns;
        own->met = arrival.rules;
        own->heard = plan->listening[view->port] & ~(plan->excepted ? dedup->barred[*slot] : 0);
        own->expressed = has_expressed(plan) ? dedup->expressed[*slot] : 0;
        own->ports = 1u << view->port;
        if (first)
            duplicates += take_copy(dedup, *slot, first, &copy);
    }
    counter_add(&shard->counts[DEDUP_DUPLICATES], duplicates);
}

static void hide_copy(const struct block_view *view, uint32_t index, struct fate fate)
{
    if (view->flow_hashes && !fate.has_flow)
        view->flow_hashes[index] = 0;
    if (view->plan->naming && !fate.has_name)
        view->name_hashes[index] = 0;
    if (!fate.goes_on)
        view->signatures[index].balance_hash = 0;
}

static void revise_view(void *context, unsigned number)
{
    struct dedup *dedup = context;
    struct block_view *view = dedup->deal.burst->taken[number];
    if (!dedup->has_changes[view->number])
        return;
    const uint16_t *slots = dedup->slots + view->place;
    struct verdict *verdicts = dedup->verdicts + view->place;
    struct earlier *earlier = dedup->earlier + view->place;
    uint32_t packet_count = view->end - view->first;
    uint32_t count = 0;
    bool has_copies = false;
    prefetch_bytes_far(&dedup->arrivals[view->place], packet_count * sizeof *dedup->arrivals);
    for (uint32_t i = 0; i < packet_count; i++) {
        uint64_t rules = dedup->arrivals[slots[i]].rules;
        struct fate fate = dedup->fates[slots[i]];
        verdicts[count] = (struct verdict){rules, view->first + i, 0};
        count += rules != 0;
        has_copies |= fate.goes_on;
        if (fate.is_copy)
            hide_copy(view, view->first + i, fate);
    }
    for (uint32_t i = 0; has_copies && i < packet_count; i++)
        if (!dedup->fates[slots[i]].goes_on)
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
