#include "datapath/actions.h"

#include "datapath/packet_actions.h"
#include "flow/except.h"

void actions_take_reports(const struct slice_context *context, const struct burst *burst)
{
    for (unsigned i = 0; i < burst->view_count; i++) {
        const struct block_view *view = burst->taken[i];
        uint64_t kernels = bits_below(view->shape->kernel_count) & ~view->batch->skipped;
        while (kernels && !view->first) {
            unsigned kernel = take_lowest_bit(&kernels);
            struct kernel_report report = results_report(view->results, view->shape, view->batch,
                                                         kernel, view->block_in_batch);
            struct incident incident = {EVENT_BUFFER, view, view->policy->kernel_rules[kernel],
                                        .number = report.assert_line};
            struct rule_counters *counters = view->policy->routes[incident.rule].counters;
            if (report.events & OPEN_NET_BUFFER_EVENT) {
                counter_add(&counters->counts[RULE_BUFFER_EVENTS], 1);
                event_raise(&context->event_rate, &incident);
            }
            if (report.events & OPEN_NET_BUFFER_ASSERT_FAILURE) {
                counter_set(&counters->assert_line, report.assert_line);
                counter_add(&counters->counts[RULE_ASSERT_FAILURES], 1);
                incident.type = EVENT_ASSERT;
                event_raise(&context->event_rate, &incident);
            }
        }
    }
}

static const struct pick *pick_of(const struct block_view *view, uint32_t verdict)
{
    uint32_t number = view->picks ? view->verdicts[verdict].pick : 0;
    return number ? &view->picks[number - 1] : NULL;
}

void actions_prefetch(const struct history_ring *history, struct stretch stretch)
{
    for (uint32_t verdict = stretch.first; verdict < stretch.end; verdict++) {
        const struct pick *pick = pick_of(stretch.view, verdict);
        if (pick && pick->held)
            __builtin_prefetch(history_at(history, pick->held), 1);
    }
}

static bool is_in_disorder(uint32_t balance_hash)
{
    return balance_hash & (BALANCE_EARLY | BALANCE_AWAITED);
}

/* As fanout_add, for packets with those balance hashes. */
static void add_by_flow(struct slice_work *work, const struct block_view *view,
                        const uint32_t hashes[], uint32_t count, uint32_t sinks)
{
    uint64_t chosen[SINK_BATCH_PACKETS];
    policy_choose_each(view->policy, sinks | work->context->tail_sinks, hashes, count, chosen);
    fanout_add_each(&work->fanout, count, chosen, view->queue);
}

/* Takes the packets from `first` on that meet just these plain rules, which is all there is to most
 * packets. Returns where they end. */
static uint32_t take_plain(struct slice_work *work, struct stretch stretch, uint64_t rules)
{
    const struct block_view view = *stretch.view;
    struct fanout *fanout = &work->fanout;
    uint64_t met = except_stateless(&view, 0, rules) & bits_below(view.policy->rule_count);
    uint64_t sinks = 0;
    uint64_t sending = 0;
    for (uint64_t left = met; left;) {
        unsigned rule = take_lowest_bit(&left);
        sinks |= view.policy->routes[rule].sinks;
        sending |= (uint64_t)(view.policy->routes[rule].sinks != 0) << rule;
    }
    slice_make_room(work, view.policy, 1);
    struct packet *packets = fanout->packets + fanout->count;
    struct packet_metadata *metadata = fanout->metadata + fanout->count;
    uint32_t most = MIN(stretch.end - stretch.first, SINK_BATCH_PACKETS - fanout->count);
    uint32_t count = 0;
    uint32_t hashes[SINK_BATCH_PACKETS];
    /* The caller has looked at the first. A pick's verdict has no rules, so it ends these. */
    do {
        uint32_t index = view_index(&view, stretch.first + count);
        hashes[count] = view_balance_hash(&view, index);
        if (count && is_in_disorder(hashes[count]))
            break;
        packets[count] = view_packet(&view, index);
        metadata[count] = (struct packet_metadata){sending, info_interface(&view.infos[index]),
                                                   .inner_frame = view_inner_frame(&view, index)};
        __builtin_prefetch(packets[count].data, 0, 2);
    } while (++count < most && READ_ONCE(view.verdicts[stretch.first + count].rules) == rules);

    while (met)
        slice_count(work, take_lowest_bit(&met), RULE_PACKETS, count);
    if (sinks & view.policy->group_sinks)
        add_by_flow(work, &view, hashes, count, (uint32_t)sinks);
    else if (sinks)
        fanout_add(fanout, count, sinks | work->context->tail_sinks, view.queue);
    if (sinks) {
        work->kept += count;
        work->decided += count;
    }
    return stretch.first + count;
}

/* A burst is in order, so a packet can be late only for an earlier burst. */
static void count_late(struct slice_work *work, struct stretch stretch)
{
    const struct block_view *view = stretch.view;
    uint64_t last_ns = view_time(view, view_index(view, stretch.end - 1));
    work->latest_ns = MAX(work->latest_ns, last_ns);
    for (uint32_t i = stretch.first;
         i < stretch.end && view_time(view, view_index(view, i)) < work->context->latest_ns; i++)
        work->late++;
}

void actions_take(struct slice_work *work, struct stretch stretch)
{
    const struct block_view *view = stretch.view;
    const struct policy *policy = view->policy;
    /* Under a limit, each packet depends on all before it. */
    uint64_t others = bits_below(policy->rule_count) &
                      (work->context->packet_limit ? UINT64_MAX : ~policy->plain_rules);
    count_late(work, stretch);
    while (stretch.first < stretch.end) {
        uint64_t rules = READ_ONCE(view->verdicts[stretch.first].rules);
        const struct pick *pick = pick_of(view, stretch.first);
        if (pick) {
            packet_actions_take(work, view, pick);
            stretch.first++;
        } else if (!rules || rules & others ||
                   is_in_disorder(view_balance_hash(view, view_index(view, stretch.first)))) {
            uint16_t index = (uint16_t)view_index(view, stretch.first++);
            packet_actions_take(
                work, view, &(struct pick){except_stateless(view, index, rules), .index = index});
        } else {
            stretch.first = take_plain(work, stretch, rules);
        }
    }
}
