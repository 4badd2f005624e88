#include "datapath/slice.h"

static void await_turn(struct slice_work *work)
{
    for (unsigned spins = 0; !work->has_turn && work->context->turn != work->number;
         thread_pool_pause(&spins))
        fanout_deliver_ready(&work->fanout, &work->context->backpressure);
    work->has_turn = true;
}

void slice_take_turn(struct slice_work *work)
{
    /* What is done in turn may wait for other threads, and they for these deliveries. */
    fanout_flush(&work->fanout, &work->context->backpressure);
    await_turn(work);
}

void slice_begin_alone(struct slice_work *work)
{
    work->context->turn = work->number = 0;
    work->has_turn = true;
}

static void settle(counter *total, uint32_t *count)
{
    if (*count)
        counter_add(total, *count);
    *count = 0;
}

void slice_settle_counts(struct slice_work *work)
{
    struct counters *counters = work->context->counters;
    await_turn(work);
    while (work->counted_rules) {
        unsigned rule = take_lowest_bit(&work->counted_rules);
        counter *totals = work->fanout.policy->routes[rule].counters->counts;
        for (int kind = 0; kind < RULE_COUNT_KINDS; kind++)
            settle(&totals[kind], &work->counts[rule][kind]);
    }
    settle(&counters->late, &work->late);
    settle(&counters->unjudged[DROP_FILTER_FAULT], &work->unjudged);
    settle(&counters->kept, &work->kept);
}

static void send(struct slice_work *work, bool is_last)
{
    fanout_apply_filters(&work->fanout, work->context->filter_steps_most);
    await_turn(work);
    fanout_draw_tickets(&work->fanout);
    slice_settle_counts(work);
    if (is_last) {
        work->has_turn = false;
        atomic_store_explicit(&work->context->turn, work->number + 1, memory_order_release);
    }
    fanout_send(&work->fanout, &work->context->backpressure);
}

void slice_make_room(struct slice_work *work, const struct policy *policy, uint32_t count)
{
    struct fanout *fanout = &work->fanout;
    if (policy == fanout->policy && fanout->count + count <= SINK_BATCH_PACKETS)
        return;
    if (fanout->count || work->counted_rules)
        send(work, false);
    fanout->policy = policy;
}

void slice_send(struct slice_work *work, const struct policy *policy, uint32_t sinks,
                struct packet packet, struct packet_metadata metadata, unsigned arrival)
{
    struct fanout *fanout = &work->fanout;
    slice_make_room(work, policy, 1);
    fanout->packets[fanout->count] = packet;
    fanout->metadata[fanout->count] = metadata;
    fanout_add(fanout, 1, sinks, arrival);
}

void slice_end(struct slice_work *work)
{
    send(work, true);
}
