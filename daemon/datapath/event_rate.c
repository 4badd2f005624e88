#include "datapath/event_rate.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "flow/community.h"
#include "flow/device/describe.h"
#include "flow/nesting.h"

static_assert(MAX_RECORDS_BYTES <= EVENT_RECORD_BYTES, "an event has room for any record");

/* Repeats leave the rest of the queue to first events. */
#define REPEATS_QUEUED_MOST (EVENT_RING * 3 / 4)

static const struct route *route_of(const struct incident *incident)
{
    return &incident->view->policy->routes[incident->rule];
}

static const struct packet *whole_packet(const struct incident *incident)
{
    return incident->packet
               ? finds_whole_packet(incident->view, incident->pick->index, incident->packet)
               : NULL;
}

/* Frames without IP go by their link's header, and a block's events by their line. */
static uint64_t hash_source(const struct incident *incident)
{
    const struct packet *packet = whole_packet(incident);
    struct flow_key key = {{packet ? 0 : incident->number}};
    struct gpucap_layers layers;
    if (packet) {
        gpucap_parse(packet->data, packet->size, incident->view->link_type, &layers);
        if (pick_borrowed_key(incident->pick))
            key = *pick_borrowed_key(incident->pick);
        else if (layers.ip_count)
            flow_key_of(packet->data, &layers, &key);
        else
            memcpy(&key, packet->data, MIN(layers.payload, sizeof key));
    }
    uint64_t hash =
        table_hash(flow_seed() ^ ((uintptr_t)route_of(incident)->counters + incident->type));
    for (int i = 0; i < KEY_WORDS; i++)
        hash = table_hash(hash ^ key.words[i]);
    return hash;
}

/* Each event books an interval, and a second's worth may be booked ahead. First events have a book
 * of their own too, and only that one limits them; repeats then wait until they are paid for. */
static bool is_within_rate(const struct event_rate *event_rate, const struct incident *incident,
                           bool is_first)
{
    struct rule_counters *counters = route_of(incident)->counters;
    uint64_t interval_ns = incident->view->policy->event_interval_ns;
    uint64_t all_ns = MAX(counters->events_booked_ns, event_rate->now_ns) + interval_ns;
    uint64_t first_ns = MAX(counters->first_events_booked_ns, event_rate->now_ns) + interval_ns;
    if ((is_first ? first_ns : all_ns) > event_rate->now_ns + SECOND)
        return false;
    counters->events_booked_ns = all_ns;
    counters->first_events_booked_ns = is_first ? first_ns : counters->first_events_booked_ns;
    return true;
}

static struct event *find_room_live(const struct event_rate *event_rate,
                                    const struct incident *incident)
{
    struct event_ring *ring = &event_rate->events->packets;
    struct repeat *repeat =
        repeats_find(event_rate->repeats, hash_source(incident), event_rate->now_ns,
                     incident->view->policy->flows.timeouts.counted_ns);
    bool has_room = !repeat->is_told ||
                    counter_get(&ring->filled) - counter_get(&ring->taken) < REPEATS_QUEUED_MOST;
    struct event *event = has_room && is_within_rate(event_rate, incident, !repeat->is_told)
                              ? event_reserve(ring)
                              : NULL;
    if (!event && !repeat->is_told && !repeat->is_suppressed) {
        counter_add(&route_of(incident)->counters->counts[RULE_FIRST_EVENTS_SUPPRESSED], 1);
        repeat->is_suppressed = true;
    }
    repeat->is_told |= event != NULL;
    return event;
}

static struct event *wait_for_room(const struct event_rate *event_rate)
{
    struct event *event;
    while (!(event = event_reserve(&event_rate->events->packets)) &&
           !event_rate->backpressure->given_up) {
        eventfd_write(event_rate->listener_fd, 1);
        clock_sleep(MS);
    }
    return event;
}

/* For the first of the rule's captures that gets the packet. One that is written late does not know
 * yet where in its files that will be. */
static struct event_filing filing_of(const struct incident *incident)
{
    const struct route *route = route_of(incident);
    const struct policy *policy = incident->view->policy;
    uint32_t balance_hash = view_balance_hash(incident->view, incident->pick->index);
    uint32_t reached = policy_choose_members(policy, incident->sinks, balance_hash);
    for (unsigned bit = 0; route->granted >> bit & 1; bit++) {
        uint32_t named = 1u << route->sink_of_bit[bit];
        unsigned number =
            (unsigned)__builtin_ctz(policy_choose_members(policy, named, balance_hash));
        const struct sink *sink = policy->sinks[number];
        if (number >= policy->capture_count || !(reached >> number & 1) ||
            ((named & policy->group_sinks) && (balance_hash & BALANCE_EARLY)))
            continue;
        return (struct event_filing){
            sink->serial,
            sink->history_queue ? 0
                                : fanout_next_number(incident->fanout, number, incident->packet),
            clock_now(), sink_counts_lost(sink_count(sink))};
    }
    return (struct event_filing){0};
}

void event_raise(const struct event_rate *event_rate, const struct incident *incident)
{
    if (!event_rate->events)
        return;
    struct event *event = event_rate->backpressure->is_blocking
                              ? wait_for_room(event_rate)
                              : find_room_live(event_rate, incident);
    if (!event) {
        counter_add(&route_of(incident)->counters->counts[RULE_EVENTS_SUPPRESSED], 1);
        return;
    }
    event->type = incident->type;
    event->port = incident->view->port;
    event->link_type = incident->view->link_type;
    event->time_ns = incident->packet ? incident->packet->time_ns : incident->view->times[0];
    event->generation = incident->view->policy->number;
    event->number = incident->number;
    TEXT_SET(event->rule, incident->view->policy->rule_names[incident->rule]);
    if (incident->packet) {
        const struct packet *whole = whole_packet(incident);
        event->head_size = MIN(whole->size, sizeof event->head);
        memcpy(event->head, whole->data, event->head_size);
        community_identify(whole, pick_borrowed_key(incident->pick), event);
        nesting_of(whole, incident->view->link_type, &event->nesting);
    }
    event->match_count = event->host_name_size = 0;
    event->filing = incident->packet ? filing_of(incident) : (struct event_filing){0};
    event->record_size = incident->record_size;
    if (incident->record)
        memcpy(event->record, incident->record, incident->record_size);
    if (incident->type == EVENT_MATCH && incident->packet)
        pick_explain(incident->pick, incident->view, incident->rule, event);
    event_commit(&event_rate->events->packets);
}
