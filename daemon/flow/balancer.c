#include "flow/balancer.h"

#include "base/no_fork.h"
#include "flow/plan.h"

#define THREAD_POOL_PACKETS_LEAST 8192
#define LOOK_AHEAD 8

struct balancer *balancer_new(struct thread_pool *thread_pool)
{
    struct balancer *balancer = must(no_fork_map(sizeof *balancer));
    balancer->thread_pool = thread_pool;
    balancer->deal.shard_count = 1;
    return balancer;
}

void balancer_free(struct balancer *balancer)
{
    no_fork_unmap(balancer, sizeof *balancer);
}

static void pick_fragments(void *context, unsigned number)
{
    struct balancer *balancer = context;
    const struct block_view view = *balancer->deal.burst->taken[number];
    struct deal_item picked[BLOCK_PACKETS];
    uint32_t count = 0;
    for (uint32_t index = view.plan->balances ? view.first : view.end; index < view.end; index++) {
        uint32_t hash = READ_ONCE(view.signatures[index].balance_hash);
        if (hash & BALANCE_FRAGMENT)
            picked[count++] = (struct deal_item){view_time(&view, index), hash & ~BALANCE_FRAGMENT,
                                                 view.number, (uint16_t)index};
    }
    deal_give(&balancer->deal, number, picked, count, NULL);
}

/* Returns 0 if that is not known yet. */
static uint32_t hash_of(const struct balancer *balancer, int slot, uint64_t time_ns)
{
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS && slot >= 0; depth++) {
        const struct balanced *datagram = &balancer->datagrams[slot];
        if (datagram->hash || !datagram->has_first)
            return datagram->hash;
        slot = datagram_find(&balancer->table, &datagram->inner, time_ns);
    }
    return 0;
}

/* Returns its datagram's hash, or 0 if that is not known yet. */
static uint32_t take_later(struct balancer *balancer, const struct block_view *view,
                           const struct deal_item *item, const struct ip_fragment *later)
{
    int slot = datagram_find(&balancer->table, &later->name, item->time_ns);
    if (slot < 0) {
        struct packet packet = view_packet(view, item->index);
        struct gpucap_layers layers;
        gpucap_parse(packet.data, packet.size, view->link_type, &layers);
        /* In IPv6, only the protocol that the first fragment gives counts. */
        if (layers.ip_version == 4 && !fragment_may_hide_ports(&layers))
            return item->hash;
        slot = datagram_add(&balancer->table, &later->name, item->time_ns);
        balancer->datagrams[slot] = (struct balanced){0};
    }
    datagram_note(&balancer->table, slot, fragment_part_of(later), item->time_ns);
    return hash_of(balancer, slot, item->time_ns);
}

/* Returns whether later fragments have come before it. */
static bool take_first(struct balancer *balancer, const struct ip_fragment *first,
                       struct balanced balanced, uint64_t time_ns)
{
    int slot = datagram_find(&balancer->table, &first->name, time_ns);
    bool is_awaited = slot >= 0 && !balancer->datagrams[slot].has_first;
    slot = is_awaited ? slot : datagram_add(&balancer->table, &first->name, time_ns);
    balancer->datagrams[slot] = balanced;
    datagram_note(&balancer->table, slot, fragment_part_of(first), time_ns);
    return is_awaited;
}

static uint32_t take(struct balancer *balancer, const struct block_view *view,
                     const struct deal_item *item)
{
    struct ip_fragment firsts[GPUCAP_MAX_HEADERS];
    unsigned first_count;
    const struct ip_fragment *later = fragment_layers(view, item->index, firsts, &first_count);
    struct balanced balanced = {.hash = item->hash, .has_first = true};
    if (later) {
        balanced.hash = take_later(balancer, view, item, later);
        balanced.inner = later->name;
    }
    bool is_awaited = false;
    for (unsigned i = 0; i < first_count; i++)
        is_awaited |= take_first(balancer, &firsts[i], balanced, item->time_ns);
    if (!balanced.hash)
        return item->hash | BALANCE_EARLY;
    if (is_awaited)
        balancer->awaited[balancer->awaited_count++] = *item;
    return balanced.hash | (is_awaited ? BALANCE_AWAITED : 0);
}

void balancer_run(struct balancer *balancer, const struct burst *burst)
{
    balancer->awaited_count = 0;
    balancer->deal.burst = burst;
    thread_pool_run(burst->packet_count >= THREAD_POOL_PACKETS_LEAST ? balancer->thread_pool : NULL,
                    pick_fragments, balancer, burst->view_count);
    if (!deal_count(&balancer->deal))
        return;
    const uint16_t *end;
    for (const uint16_t *slot = deal_take(&balancer->deal, 0, &end); slot < end; slot++) {
        const struct deal_item *item = &balancer->deal.items[*slot];
        const struct deal_item *ahead =
            &balancer->deal.items[slot[MIN(LOOK_AHEAD, end - slot - 1)]];
        __builtin_prefetch(view_packet(&burst->views[ahead->view], ahead->index).data);
        const struct block_view *view = &burst->views[item->view];
        view->signatures[item->index].balance_hash = take(balancer, view, item);
        view->signatures[item->index].inner_frame = 0;
    }
}
