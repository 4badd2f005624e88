#include "datapath/fanout.h"

#include <assert.h>

#include "block/packet_filter.h"
#include "datapath/reassembly.h"

/* A thread's waiting deliveries together hold no more of a port's buffers than two batches. */
#define WAITING_PACKETS_MOST (2 * SINK_BATCH_PACKETS / FANOUT_DELIVERIES)

static_assert(MAX_TAIL_CLIENTS <= 8, "a byte has a bit for each");

static struct sink *sink_at(const struct fanout *fanout, unsigned number)
{
    return number < FANOUT_TAIL ? fanout->policy->sinks[number]
                                : fanout->tail_clients[number - FANOUT_TAIL];
}

static void note_sinks(struct fanout *fanout, uint64_t sinks, uint32_t added, unsigned arrival)
{
    fanout->sinks |= sinks;
    while (sinks) {
        unsigned number = take_lowest_bit(&sinks);
        fanout->shares[number].count += added;
        fanout->shares[number].queues |= 1u << sink_queue_for(sink_at(fanout, number), arrival);
    }
}

void fanout_add(struct fanout *fanout, uint32_t added, uint64_t sinks, unsigned arrival)
{
    fanout->count += added;
    fanout->groups[fanout->group_count++] = (struct fanout_group){sinks, fanout->count, arrival};
    note_sinks(fanout, sinks, added, arrival);
}

void fanout_add_each(struct fanout *fanout, uint32_t added, const uint64_t sinks[],
                     unsigned arrival)
{
    struct fanout_group *groups = fanout->groups + fanout->group_count;
    uint32_t first = fanout->count;
    uint64_t all = 0;
    for (uint32_t i = 0; i < added; i++) {
        groups[i] = (struct fanout_group){sinks[i], first + i + 1, arrival};
        all |= sinks[i];
        for (uint64_t left = sinks[i]; left;)
            fanout->shares[take_lowest_bit(&left)].count++;
    }
    fanout->count += added;
    fanout->group_count += added;
    note_sinks(fanout, all, 0, arrival);
}

static void apply_filter(struct fanout *fanout, unsigned number, const struct packet_filter *filter)
{
    struct fanout_share *share = &fanout->shares[number];
    unsigned bit = 1u << (number - FANOUT_TAIL);
    for (uint32_t i = 0, at = 0; i < fanout->group_count; at = fanout->groups[i++].end) {
        for (; fanout->groups[i].sinks >> number & 1 && at < fanout->groups[i].end; at++) {
            bool fails =
                !packet_filter_passes(filter, &fanout->packets[at], fanout->metadata[at].interface);
            fanout->unwanted[at] = (uint8_t)((fanout->unwanted[at] & ~bit) | (fails ? bit : 0));
            share->count -= fails;
        }
    }
    fanout->filtered_sinks |= UINT64_C(1) << number;
    if (share->count)
        return;
    share->queues = 0;
    fanout->sinks &= ~(UINT64_C(1) << number);
}

void fanout_apply_filters(struct fanout *fanout, unsigned most_steps)
{
    for (uint64_t sinks = fanout->sinks & ~bits_below(FANOUT_TAIL); sinks;) {
        unsigned number = take_lowest_bit(&sinks);
        const struct packet_filter *filter = sink_at(fanout, number)->filter;
        if (filter && filter->longest_path <= most_steps)
            apply_filter(fanout, number, filter);
    }
}

static bool is_fragment(const struct packet *packet)
{
    return ip_fragments_of(packet, LINK_TYPE_ETHERNET, &(struct ip_fragment){0}, 1);
}

static bool has_fragment(struct fanout *fanout)
{
    while (fanout->whole_count < fanout->count &&
           !is_fragment(&fanout->packets[fanout->whole_count]))
        fanout->whole_count++;
    return fanout->whole_count < fanout->count;
}

uint64_t fanout_next_number(struct fanout *fanout, unsigned sink, const struct packet *packet)
{
    const struct sink *capture = fanout->policy->sinks[sink];
    thread_pool_await(&capture->queues->serving, capture->queues->next_ticket);
    if (capture->strips &&
        (reassembly_is_behind(capture, 0) || has_fragment(fanout) || is_fragment(packet)))
        return 0;
    return counter_get(&capture->taken) + fanout->shares[sink].count + 1;
}

void fanout_draw_tickets(struct fanout *fanout)
{
    for (uint64_t sinks = fanout->sinks; sinks;) {
        unsigned number = take_lowest_bit(&sinks);
        struct sink *sink = sink_at(fanout, number);
        struct fanout_share *share = &fanout->shares[number];
        counter_add(&sink->addressed, share->count);
        for (uint64_t queues = share->queues; queues;) {
            unsigned queue = take_lowest_bit(&queues);
            share->tickets[queue] = sink->queues[queue].next_ticket++;
        }
    }
}

static struct sink_packets choose(const struct fanout *fanout, struct fanout_delivery *delivery,
                                  unsigned number, unsigned queue)
{
    const struct sink *sink = sink_at(fanout, number);
    const struct fanout_share *share = &fanout->shares[number];
    struct sink_packets packets = {
        fanout->packets,
        fanout->metadata,
        fanout->count,
        queue,
        fanout->policy->rule_names,
        .named = number < FANOUT_TAIL ? fanout->policy->sink_rules[number] : UINT64_MAX,
    };
    if (share->count == fanout->count && share->queues == 1u << queue && !sink->strips)
        return packets;
    packets.packets = delivery->chosen;
    packets.metadata = delivery->chosen_metadata;
    packets.count = 0;
    unsigned unwanted = fanout->filtered_sinks >> number & 1 ? 1u << (number - FANOUT_TAIL) : 0;
    /* With a balanced group, which are this sink's is a toss-up, so that takes no branch. */
    uint16_t own[SINK_BATCH_PACKETS];
    uint32_t own_count = 0;
    for (uint32_t i = 0; i < fanout->group_count; i++) {
        own[own_count] = (uint16_t)i;
        own_count += fanout->groups[i].sinks >> number & 1;
    }
    for (uint32_t i = 0; i < own_count; i++) {
        const struct fanout_group *group = &fanout->groups[own[i]];
        if (sink_queue_for(sink, group->arrival) != queue)
            continue;
        for (uint32_t at = own[i] ? group[-1].end : 0; at < group->end; at++) {
            if (fanout->unwanted[at] & unwanted)
                continue;
            delivery->chosen[packets.count] = fanout->packets[at];
            delivery->chosen_metadata[packets.count++] = fanout->metadata[at];
        }
    }
    return packets;
}

static void stage(struct fanout *fanout, unsigned number, unsigned queue)
{
    unsigned place = (unsigned)__builtin_ctzll(~fanout->staged);
    struct fanout_delivery *delivery = &fanout->deliveries[place];
    delivery->sink = sink_at(fanout, number);
    delivery->is_for_tail = number >= FANOUT_TAIL;
    delivery->ticket = fanout->shares[number].tickets[queue];
    struct sink_packets packets = choose(fanout, delivery, number, queue);
    bool has_fragments = delivery->sink->strips &&
                         strip_packets(delivery->chosen, delivery->chosen_metadata, packets.count,
                                       fanout->policy->flows.balances, &delivery->strip_room);
    reassembly_stage(delivery->sink, &delivery->batch, &packets, has_fragments);
    bool may_wait = delivery->batch.staged == packets.count &&
                    packets.packets == delivery->chosen && packets.count <= WAITING_PACKETS_MOST;
    fanout->staged |= UINT64_C(1) << place;
    fanout->pressing |= (uint64_t)!may_wait << place;
}

/* Returns false if it is not yet the delivery's turn. */
static bool try_to_deliver(struct fanout_delivery *delivery,
                           const struct backpressure *backpressure)
{
    struct sink *sink = delivery->sink;
    struct sink_batch *batch = &delivery->batch;
    const struct sink_packets *packets = &batch->given;
    atomic_uint *serving = &sink->queues[packets->queue].serving;
    if (*serving != delivery->ticket)
        return false;
    for (uint64_t until_ns = 0; !reassembly_commit(sink, batch, backpressure);) {
        sink_fill(sink, batch);
        /* Nothing ever waits for a tail client. */
        if (delivery->is_for_tail ||
            !backpressure_wait(backpressure, sink, packets, batch->committed, &until_ns)) {
            sink_lose(sink, backpressure_loss(backpressure), packets->count - batch->committed);
            break;
        }
    }
    atomic_store_explicit(serving, delivery->ticket + 1, memory_order_release);
    sink_fill(sink, batch);
    sink_discard(sink, batch);
    return true;
}

void fanout_deliver_ready(struct fanout *fanout, const struct backpressure *backpressure)
{
    for (uint64_t staged = fanout->staged; staged;) {
        unsigned place = take_lowest_bit(&staged);
        if (try_to_deliver(&fanout->deliveries[place], backpressure))
            fanout->staged &= ~(UINT64_C(1) << place);
    }
    fanout->pressing &= fanout->staged;
}

static void deliver_pressing(struct fanout *fanout, const struct backpressure *backpressure)
{
    for (unsigned spins = 0; fanout->pressing; thread_pool_pause(&spins))
        fanout_deliver_ready(fanout, backpressure);
}

void fanout_send(struct fanout *fanout, const struct backpressure *backpressure)
{
    while (fanout->sinks) {
        unsigned number = take_lowest_bit(&fanout->sinks);
        struct fanout_share *share = &fanout->shares[number];
        for (uint64_t queues = share->queues; queues;) {
            for (unsigned spins = 0; fanout->staged == bits_below(FANOUT_DELIVERIES);
                 thread_pool_pause(&spins))
                fanout_deliver_ready(fanout, backpressure);
            stage(fanout, number, take_lowest_bit(&queues));
            fanout_deliver_ready(fanout, backpressure);
        }
        share->count = share->queues = 0;
    }
    deliver_pressing(fanout, backpressure);
    fanout->filtered_sinks = fanout->count = fanout->whole_count = fanout->group_count = 0;
}

void fanout_flush(struct fanout *fanout, const struct backpressure *backpressure)
{
    fanout->pressing = fanout->staged;
    deliver_pressing(fanout, backpressure);
}

void fanout_clear(struct fanout *fanout)
{
    for (size_t i = 0; i < FANOUT_DELIVERIES; i++)
        strip_room_clear(&fanout->deliveries[i].strip_room);
}
