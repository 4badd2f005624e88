#include "datapath/packet_actions.h"

#include <string.h>

#include "datapath/history_queue.h"
#include "datapath/history_replay.h"
#include "flow/orphans.h"

/* A packet on its way through the rules that want it. */
struct passage {
    struct slice_work *work;
    const struct block_view *view;
    const struct policy *policy;
    const struct pick *pick;
    struct packet packet;  /* as it arrived */
    struct orphan *orphan; /* if it is one, now or from earlier */
    uint64_t held;         /* its place in the history, or 0 */
    uint64_t barred;       /* the sinks that are not to get it */
    uint64_t served;       /* the sinks that have it, or whose history queues do */
    uint32_t bound;        /* those that the rule in hand is about to send it to */
    uint32_t balance_hash;
    bool is_unjudged;

    /* What each sink gets, in groups of those that get the same. */
    unsigned copy_count;
    struct copy {
        uint64_t sinks;
        uint64_t rules;
        struct packet packet;
    } * copies; /* room for FANOUT_SINKS */
};

static bool is_edited(const struct passage *passage, const struct packet *packet)
{
    return packet->data != passage->packet.data || packet->size != passage->packet.size;
}

/* Returns the sinks that are left. */
static uint64_t send_to_history_queues(const struct passage *passage, uint64_t sinks, unsigned rule,
                                       const struct packet *packet)
{
    const struct history_ring *history = passage->work->context->history;
    uint32_t flow_hash = passage->pick->flow_hash;
    for (uint64_t left = passage->held ? sinks & ~passage->policy->group_sinks : 0; left;) {
        unsigned number = take_lowest_bit(&left);
        struct history_queue *queue = passage->policy->sinks[number]->history_queue;
        if (!queue)
            continue;
        struct held *held = history_at(history, passage->held);
        if (queue->is_prompt && !(held->history_queues & queue->bit) &&
            !history_queue_has_flow(queue, flow_hash)) {
            held->history_queues |= queue->bit;
            continue;
        }
        if (history_queue_add(queue, history, passage->held, passage->policy, rule,
                              is_edited(passage, packet) ? packet : NULL))
            history_queue_note_flow(queue, flow_hash, passage->held);
        sinks &= ~(UINT64_C(1) << number);
    }
    return sinks;
}

/* Where two rules share a sink, it gets the first one's bytes, once. */
static void send_to(struct passage *passage, uint64_t chosen, unsigned rule,
                    const struct packet *packet)
{
    chosen &= ~passage->barred;
    if (!(passage->balance_hash & BALANCE_EARLY))
        chosen = policy_choose_members(passage->policy, (uint32_t)chosen, passage->balance_hash);
    if (!(chosen &= ~passage->barred))
        return;
    uint64_t bit = UINT64_C(1) << rule;
    uint64_t sinks = send_to_history_queues(passage, chosen, rule, packet) |
                     (passage->work->context->tail_sinks & ~passage->barred);
    passage->served |= chosen;
    for (unsigned i = 0, count = passage->copy_count; i < count; i++) {
        struct copy *copy = &passage->copies[i];
        uint64_t shared = copy->sinks & sinks;
        sinks &= ~shared;
        if (shared == copy->sinks) {
            copy->rules |= bit;
        } else if (shared) {
            copy->sinks &= ~shared;
            passage->copies[passage->copy_count++] =
                (struct copy){shared, copy->rules | bit, copy->packet};
        }
    }
    if (sinks)
        passage->copies[passage->copy_count++] = (struct copy){sinks, bit, *packet};
}

/* An event tells of the packet as it arrived. */
static void tell(const struct passage *passage, enum event_type type, unsigned rule,
                 const uint8_t *record, uint32_t record_size)
{
    const struct event_rate *event_rate = &passage->work->context->event_rate;
    if (!event_rate->events)
        return;
    slice_take_turn(passage->work);
    event_raise(event_rate, &(struct incident){
                                type, passage->view, rule, passage->packet.wire_length,
                                &passage->packet, passage->pick, &passage->work->fanout,
                                (uint32_t)passage->served | passage->bound, record, record_size});
}

static void tell_records(const struct passage *passage, unsigned rule, struct kernel_answer answer)
{
    slice_count(passage->work, rule, RULE_RECORDS, answer.record_count);
    slice_count(passage->work, rule, RULE_RECORDS_OVERFLOWED, answer.records_lost);
    for (size_t i = 0; i < answer.record_count; i++)
        tell(passage, EVENT_RECORD, rule, answer.records + i * answer.record_size,
             answer.record_size);
}

/* For a packet that has met the rule's other conditions. Returns whether it meets the rule. */
static bool heed_kernel(const struct passage *passage, unsigned rule, uint32_t send_to)
{
    uint32_t granted = passage->policy->routes[rule].granted;
    if (send_to & OPEN_NET_PACKET_EVENT) {
        slice_count(passage->work, rule, RULE_PACKET_EVENTS, 1);
        tell(passage, EVENT_PACKET, rule, NULL, 0);
    }
    send_to &= SEND_TO_SINKS;
    slice_count(passage->work, rule, RULE_UNROUTED, send_to && granted && !(send_to & granted));
    return send_to;
}

/* Nothing that its kernel would have seen, or that followed from what it saw, goes out as usual. */
static void take_unjudged(struct passage *passage, unsigned rule, bool is_followed)
{
    slice_count(passage->work, rule, RULE_UNJUDGED, 1);
    if (passage->pick->cut >> rule & 1)
        return;
    passage->is_unjudged = true;
    send_to(
        passage,
        passage->policy->routes[rule].unjudged_sinks &
            (is_followed ? policy_flow_sinks(passage->policy, rule, passage->pick) : UINT32_MAX),
        rule, &passage->packet);
}

static void take_for_rule(struct passage *passage, unsigned rule)
{
    struct slice_work *work = passage->work;
    const struct route *route = &passage->policy->routes[rule];
    const struct pick *pick = passage->pick;
    struct packet packet = passage->packet;
    struct kernel_answer answer = {0};
    bool is_met = pick->rules >> rule & 1;
    bool is_followed = pick->followed >> rule & 1;
    bool has_kernel = route->kernel != NO_KERNEL;
    if (has_kernel && passage->view->batch->skipped >> route->kernel & 1) {
        take_unjudged(passage, rule, is_followed);
        return;
    }
    if (has_kernel && pick->rules >> route->kernel_bit & 1)
        answer = view_answer(passage->view, pick->index, (unsigned)route->kernel, &packet);
    uint32_t chosen = has_kernel ? route_sinks(route, answer.send_to) : route->sinks;
    bool is_withheld = is_followed && !chosen && policy_needs_edits(passage->policy, rule);
    if (is_followed)
        passage->bound = is_withheld ? 0 : policy_flow_sinks(passage->policy, rule, pick);
    else
        passage->bound = is_met && !((pick->cut | pick->repeated) >> rule & 1) ? chosen : 0;

    answer.record_count *= is_met;
    is_met = is_met && (!has_kernel || heed_kernel(passage, rule, answer.send_to));
    slice_count(work, rule, RULE_PACKETS, is_met);
    if (is_met && route->event)
        tell(passage, EVENT_MATCH, rule, NULL, 0);
    if (answer.record_count)
        tell_records(passage, rule, answer);
    slice_count(work, rule, RULE_FLOWS, pick->begun >> rule & 1);
    if (is_withheld)
        slice_count(work, rule, RULE_WITHHELD, 1);
    else if (is_followed)
        slice_count(work, rule, RULE_FOLLOWED, !is_met);
    if (passage->bound)
        send_to(passage, passage->bound, rule, chosen ? &packet : &passage->packet);
}

/* The probe saw a kernel's code for the CPU, so this looks for changes that it makes only on
 * another back end. */
static void watch_kernels(const struct passage *passage)
{
    const struct flow_plan *plan = &passage->policy->flows;
    const struct pick *pick = passage->pick;
    for (uint64_t rules = pick->rules & plan->choosing & ~plan->editing; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        struct packet left;
        if (view_ask_kernel(passage->view, pick->index, pick->rules, rule, &left) &&
            (left.size != passage->packet.size ||
             (left.data != passage->packet.data &&
              memcmp(left.data, passage->packet.data, left.size) != 0)))
            passage->policy->routes[rule].counters->edited_in = passage->policy->number;
    }
}

/* A group is still among its sinks only if it is a stray. */
static void send_copy(const struct passage *passage, const struct copy *copy)
{
    struct fanout *fanout = &passage->work->fanout;
    const struct orphan *orphan = passage->orphan;
    const struct block_view *view = passage->view;
    uint32_t groups = copy->sinks & passage->policy->group_sinks;
    unsigned arrival = orphan ? orphan->queue : view->queue;
    struct packet_metadata metadata = {
        copy->rules,
        orphan ? orphan->interface : info_interface(&view->infos[passage->pick->index]),
        .inner_frame = orphan || is_edited(passage, &copy->packet)
                           ? 0
                           : view_inner_frame(view, passage->pick->index)};
    if (groups)
        strays_add(passage->work, view, passage->pick->index,
                   &(struct stray){.groups = groups,
                                   (uint32_t)passage->served,
                                   arrival,
                                   passage->held,
                                   metadata,
                                   copy->packet});
    fanout->packets[fanout->count] = copy->packet;
    fanout->metadata[fanout->count] = metadata;
    fanout_add(fanout, 1, copy->sinks & ~(uint64_t)groups, arrival);
}

static void conclude(const struct passage *passage)
{
    struct slice_work *work = passage->work;
    struct orphan *orphan = passage->orphan;
    uint64_t held = passage->held;
    for (unsigned i = 0; i < passage->copy_count; i++)
        send_copy(passage, &passage->copies[i]);
    if (!passage->served && !passage->is_unjudged)
        return;
    if (orphan)
        orphan->served |= passage->served;
    /* A packet with the same time, from another queue, may have had this one replayed. */
    if (held ? history_at(work->context->history, held)->outcome != OUTCOME_OPEN
             : orphan && orphan->is_counted)
        return;
    ++*(passage->served ? &work->kept : &work->unjudged);
    if (held)
        history_decide(work->context->history, held,
                       passage->served ? OUTCOME_KEPT : OUTCOME_DROPPED);
    else if (orphan)
        orphan->is_counted = true;
    else
        work->decided++;
}

/* The sinks that have it, and those in whose history queues its turn has passed. */
static uint64_t barred_for(const struct passage *passage, const struct orphan *orphan)
{
    const struct history_ring *history = passage->work->context->history;
    const struct policy *policy = passage->policy;
    if (orphan->served && orphan->epoch != policy->flows.epoch)
        return UINT64_MAX;
    uint64_t barred = orphan->served ? orphan->served | passage->work->context->tail_sinks : 0;
    /* As a stray, it has just gone to its groups' members. */
    if (!(passage->balance_hash & BALANCE_EARLY))
        barred |= policy_choose_members(policy, (uint32_t)orphan->served, passage->balance_hash);
    if (!orphan->held)
        return orphan->is_counted && !orphan->served ? UINT64_MAX : barred;
    uint64_t place = passage->pick->held ? passage->pick->held : history->head;
    if (orphan->held < MAX(history_floor(history, place), history->settled) ||
        history_at(history, orphan->held)->outcome == OUTCOME_DROPPED)
        return UINT64_MAX;
    for (unsigned i = 0; i < policy->named_count; i++) {
        const struct history_queue *queue = policy->sinks[i]->history_queue;
        barred |=
            (uint64_t)(queue && (orphan->held < queue->floor ||
                                 history_at(history, orphan->held)->history_queues & queue->bit))
            << i;
    }
    return barred;
}

/* It goes where its datagram's first fragment does. Its own match has been counted and told. */
static void take_orphan_for_rule(struct passage *passage, unsigned rule, bool is_met)
{
    const struct policy *policy = passage->policy;
    const struct route *route = &policy->routes[rule];
    const struct orphan_answer *answer = orphan_answer(passage->orphan, &policy->flows, rule);
    const struct packet *packet = answer ? &answer->packet : &passage->packet;
    bool is_followed = passage->pick->followed >> rule & 1;
    if (route->kernel != NO_KERNEL && passage->view->batch->skipped >> route->kernel & 1) {
        take_unjudged(passage, rule, is_followed);
    } else if (!is_followed) {
        send_to(passage, answer ? route_sinks(route, answer->send_to) : route->sinks, rule, packet);
    } else if (!answer && policy_needs_edits(policy, rule)) {
        slice_count(passage->work, rule, RULE_WITHHELD, 1);
    } else {
        uint64_t sinks = policy_flow_sinks(policy, rule, passage->pick);
        slice_count(passage->work, rule, RULE_FOLLOWED, !is_met && (sinks & ~passage->barred));
        send_to(passage, sinks, rule, packet);
    }
}

/* Returns false once the packet limit is reached. */
static bool make_room(const struct passage *passage)
{
    slice_make_room(passage->work, passage->policy, FANOUT_SINKS);
    if (passage->work->context->packet_limit)
        slice_settle_counts(passage->work);
    return !slices_reached_limit(passage->work->context);
}

static void take_orphan(struct passage passage, struct orphan *orphan)
{
    const struct flow_plan *plan = &passage.policy->flows;
    uint64_t met = orphan->epoch == plan->epoch ? orphan->met : 0;
    passage.packet = orphan->packet;
    passage.orphan = orphan;
    passage.held = orphan->held;
    passage.barred = barred_for(&passage, orphan);
    if (passage.barred == UINT64_MAX || !make_room(&passage))
        return;
    uint64_t rules =
        (passage.pick->followed | (met & ~passage.pick->cut)) & plan->listening[orphan->port];
    orphan->cut = (orphan->cut | (passage.pick->cut & ~met)) & ~rules;
    while (rules) {
        unsigned rule = take_lowest_bit(&rules);
        take_orphan_for_rule(&passage, rule, met >> rule & 1);
    }
    conclude(&passage);
}

void packet_actions_take(struct slice_work *work, const struct block_view *view,
                         const struct pick *pick)
{
    struct slice_context *context = work->context;
    const struct policy *policy = view->policy;
    struct copy copies[FANOUT_SINKS];
    struct passage passage = {work,
                              view,
                              policy,
                              pick,
                              view_packet(view, pick->index),
                              pick_orphan(pick),
                              pick->held,
                              .balance_hash = view_balance_hash(view, pick->index),
                              .copies = copies};
    __builtin_prefetch(passage.packet.data, 0, 2);
    make_room(&passage);
    bool is_in_disorder = passage.balance_hash & (BALANCE_EARLY | BALANCE_AWAITED);
    if (pick->held || passage.orphan || pick_adopted(pick) || is_in_disorder ||
        (pick->rules | pick->followed) & policy->flows.choosing)
        slice_take_turn(work);
    watch_kernels(&passage);
    for (uint64_t rules = pick->held ? pick->begun & policy->flows.replaying : 0; rules;)
        history_replay_match(work, view, take_lowest_bit(&rules), pick);
    if (passage.balance_hash & BALANCE_AWAITED)
        strays_release(work, view, pick->index);
    for (struct orphan *orphan = pick_adopted(pick); orphan; orphan = orphan->next)
        take_orphan(passage, orphan);
    if (pick_adopted(pick) || pick->begun || is_in_disorder ? !make_room(&passage)
                                                            : slices_reached_limit(context))
        return;
    for (uint64_t rules = (pick->rules & bits_below(policy->rule_count)) | pick->followed; rules;)
        take_for_rule(&passage, take_lowest_bit(&rules));
    conclude(&passage);
}
