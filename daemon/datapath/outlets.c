#include "datapath/outlets.h"

#include <string.h>

#include "base/clock.h"
#include "datapath/delay.h"

/* An outlet that several generations share comes up once for each. */
#define FOR_EACH_OUTLET(outlets)                                                                   \
    for (const struct generation *live = *(outlets)->live; live; live = live->next_live)           \
        for (struct outlet *const *each = live->ruleset->outlets;                                  \
             each < live->ruleset->outlets + live->ruleset->outlet_count; each++)

static bool may_wait(const struct outlets *outlets, struct outlet *outlet, size_t taken)
{
    outlet->stalled_ns = outlet->stalled_ns ? outlet->stalled_ns : clock_now();
    return !*outlets->given_up && !outlet->is_tail_client &&
           (outlets->patient || backpressure_allows(&outlets->backpressure, &outlet->packets[taken],
                                                    clock_now() - outlet->stalled_ns));
}

/* Takes out the packet at `first`, and the later ones for its queue. Returns how many they were. */
static size_t strike_queue(struct outlet *outlet, size_t first, size_t count)
{
    unsigned full = destination_queue(outlet->destination, outlet->notes[first].queue);
    size_t end = first;
    for (size_t i = first; i < count; i++) {
        if (destination_queue(outlet->destination, outlet->notes[i].queue) == full)
            continue;
        outlet->packets[end] = outlet->packets[i];
        outlet->notes[end++] = outlet->notes[i];
    }
    return count - end;
}

static void flush(struct outlets *outlets, struct outlet *outlet)
{
    struct destination *destination = outlet->destination;
    size_t count = outlet->waiting;
    size_t taken = 0;
    outlet->waiting = 0;
    counter_add(&destination->addressed, count);
    while (taken < count) {
        size_t more = destination->ops->offer(destination, outlet->packets + taken,
                                              outlet->notes + taken, count - taken);
        outlet->stalled_ns = more ? 0 : outlet->stalled_ns;
        if ((taken += more) == count)
            return;
        if (may_wait(outlets, outlet, taken)) {
            clock_sleep(20 * US + clock_backoff(clock_now() - outlet->stalled_ns, 5 * MS));
            outlets_push(outlets, false);
            continue;
        }
        size_t lost = strike_queue(outlet, taken, count);
        destination_lose(destination, outlets->patient ? LOSS_SHUTDOWN : LOSS_QUEUE_FULL, lost);
        count -= lost;
    }
}

/* The packet stays the outlet's last until the next is added. */
static void add(struct outlets *outlets, struct outlet *outlet, const struct packet *packet,
                const struct note *note)
{
    if (outlet->waiting == OUTLET_BURST)
        flush(outlets, outlet);
    outlet->packets[outlet->waiting] = *packet;
    outlet->notes[outlet->waiting++] = *note;
}

/* A packet on its way through the rules that want it. */
struct passage {
    struct outlets *outlets;
    const struct origin *origin;
    const struct kept *kept;
    const struct pick *pick;
    const struct ruleset *ruleset;
    uint32_t served; /* the outlets that have it */
    bool is_unjudged;
};

/* Where two rules share a destination, it gets the first one's bytes, once. */
static void send_to(struct passage *passage, uint64_t chosen, unsigned rule,
                    const struct packet *packet)
{
    struct outlets *outlets = passage->outlets;
    const struct ruleset *ruleset = passage->ruleset;
    const struct packet *original = &passage->kept->packet;
    struct note note = {passage->kept->interface, origin_queue(passage->origin), 0,
                        UINT64_C(1) << rule, ruleset->rule_names};
    for (unsigned i = 0; chosen && i < outlets->tail_client_count; i++) {
        struct outlet *tail_client = outlets->tail_clients[i];
        if (passage->served)
            tail_client->notes[tail_client->waiting - 1].rules |= note.rules;
        else
            add(outlets, tail_client, packet, &note);
    }
    while (chosen) {
        unsigned number = take_lowest_bit(&chosen);
        struct outlet *outlet = ruleset->outlets[number];
        if (outlet->delay)
            delay_add(outlet->delay, outlets->history, passage->pick->held, ruleset, rule,
                      packet->data != original->data || packet->size != original->size ? packet
                                                                                       : NULL);
        else if (passage->served >> number & 1)
            outlet->notes[outlet->waiting - 1].rules |= note.rules;
        else
            add(outlets, outlet, packet, &note);
        passage->served |= 1u << number;
    }
}

/* An event tells of the packet as it arrived. */
static struct incident incident_of(enum event_type type, const struct passage *passage,
                                   const struct route *route)
{
    const struct packet *packet = &passage->kept->packet;
    return (struct incident){type,
                             passage->ruleset,
                             route,
                             passage->origin->job->rx_queue->lane->settings.port,
                             passage->origin->link_type,
                             packet->time_ns,
                             packet->wire_length,
                             .packet = packet,
                             .pick = passage->pick,
                             .served = passage->served};
}

static void tell(const struct passage *passage, enum event_type type, const struct route *route)
{
    struct incident incident = incident_of(type, passage, route);
    event_raise(&passage->outlets->event_rate, &incident);
}

static void tell_records(const struct passage *passage, const struct route *route,
                         struct answer answer)
{
    struct incident incident = incident_of(EVENT_RECORD, passage, route);
    counter_add(&route->account->counters.counts[RULE_RECORDS], answer.record_count);
    counter_add(&route->account->counters.counts[RULE_RECORDS_OVERFLOWED], answer.records_lost);
    incident.record_size = answer.record_size;
    for (size_t i = 0; i < answer.record_count; i++) {
        incident.record = answer.records + i * answer.record_size;
        event_raise(&passage->outlets->event_rate, &incident);
    }
}

/* For a packet that has met the rule's other conditions. Returns whether it meets the rule. */
static bool heed_kernel(const struct passage *passage, const struct route *route, uint32_t send_to)
{
    counter *counts = route->account->counters.counts;
    if (send_to & OPEN_NET_PACKET_EVENT) {
        counter_add(&counts[RULE_PACKET_EVENTS], 1);
        tell(passage, EVENT_PACKET, route);
    }
    send_to &= SEND_TO_DESTINATIONS;
    counter_add(&counts[RULE_UNROUTED], send_to && route->granted && !(send_to & route->granted));
    return send_to;
}

/* Nothing that its kernel would have seen, or that followed from what it saw, goes out as usual. */
static void take_unjudged(struct passage *passage, unsigned rule, bool is_followed)
{
    const struct route *route = &passage->ruleset->routes[rule];
    counter_add(&route->account->counters.counts[RULE_UNJUDGED], 1);
    if (passage->pick->cut >> rule & 1)
        return;
    passage->is_unjudged = true;
    send_to(passage,
            route->unjudged_outlets &
                (is_followed ? outlets_of_flow(passage->ruleset, rule, passage->pick) : UINT32_MAX),
            rule, &passage->kept->packet);
}

static void take_for_rule(struct passage *passage, unsigned rule)
{
    const struct ruleset *ruleset = passage->ruleset;
    const struct route *route = &ruleset->routes[rule];
    const struct pick *pick = passage->pick;
    counter *counts = route->account->counters.counts;
    struct packet packet = passage->kept->packet;
    struct answer answer = {0};
    bool is_met = passage->kept->rules >> rule & 1;
    bool is_followed = pick->followed >> rule & 1;
    uint32_t chosen = route->outlets;
    if (route->kernel != NO_KERNEL) {
        unsigned kernel = (unsigned)route->kernel;
        if (passage->origin->job->batch.skipped >> kernel & 1) {
            take_unjudged(passage, rule, is_followed);
            return;
        }
        if (passage->kept->rules >> program_kernel(ruleset->program, kernel)->rule & 1)
            answer = origin_answer(passage->origin, passage->kept, kernel, &packet);
        answer.record_count *= is_met;
        is_met = is_met && heed_kernel(passage, route, answer.send_to);
        chosen = route_outlets(route, answer.send_to);
    }
    if (is_met)
        counter_add(&counts[RULE_PACKETS], 1);
    if (is_met && route->event)
        tell(passage, EVENT_MATCH, route);
    if (answer.record_count)
        tell_records(passage, route, answer);
    counter_add(&counts[RULE_FLOWS], pick->begun >> rule & 1);
    if (is_followed && !chosen && outlets_need_edits(ruleset, rule)) {
        counter_add(&counts[RULE_WITHHELD], 1);
    } else if (is_followed) {
        counter_add(&counts[RULE_FOLLOWED], !is_met);
        send_to(passage, outlets_of_flow(ruleset, rule, pick), rule,
                chosen ? &packet : &passage->kept->packet);
    } else if (is_met && !(pick->cut >> rule & 1)) {
        send_to(passage, chosen, rule, &packet);
    }
}

uint32_t outlets_of_flow(const struct ruleset *ruleset, unsigned rule, const struct pick *pick)
{
    const struct flow_plan *plan = &ruleset->flows;
    const struct route *route = &ruleset->routes[rule];
    if (!(plan->choosing >> rule & 1))
        return route->outlets;
    return route_outlets(
        route, flow_rule_send_to(&plan->rules[rule], *pick_destinations(pick, plan, rule)));
}

void outlets_watch_kernels(const struct ruleset *ruleset, const struct span *span,
                           const struct kept *kept)
{
    for (uint64_t rules = kept->rules & span->plan->choosing & ~span->plan->editing; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        struct packet left;
        if (span_ask_kernel(span, kept->index, kept->rules, rule, &left) &&
            (left.size != kept->packet.size ||
             (left.data != kept->packet.data &&
              memcmp(left.data, kept->packet.data, left.size) != 0)))
            ruleset->routes[rule].account->counters.edited_in = ruleset->number;
    }
}

void outlets_find_tail_clients(struct outlets *outlets)
{
    outlets->tail_client_count = 0;
    for (size_t slot = 0; slot < MAX_TAIL_CLIENTS; slot++) {
        struct outlet *tail_client = outlets->plugged[slot];
        if (tail_client)
            outlets->tail_clients[outlets->tail_client_count++] = tail_client;
    }
}

enum outcome outlets_take(struct outlets *outlets, const struct origin *origin,
                          const struct kept *kept, const struct pick *pick)
{
    if (outlets_reached_limit(outlets))
        return OUTCOME_OPEN;
    struct passage passage = {outlets, origin, kept, pick,
                              .ruleset = origin->job->generation->ruleset};
    for (uint64_t rules = (kept->rules & bits_below(passage.ruleset->rule_count)) | pick->followed;
         rules;)
        take_for_rule(&passage, take_lowest_bit(&rules));
    if (!passage.served && !passage.is_unjudged)
        return OUTCOME_OPEN;
    counter_add(passage.served ? &outlets->counters->kept
                               : &outlets->counters->unjudged[DROP_FILTER_FAULT],
                1);
    return passage.served ? OUTCOME_KEPT : OUTCOME_DROPPED;
}

void outlets_announce(struct outlets *outlets, struct outlet *outlet, size_t count)
{
    if (outlet->waiting)
        flush(outlets, outlet);
    counter_add(&outlet->destination->addressed, count);
}

void outlets_flush(struct outlets *outlets)
{
    FOR_EACH_OUTLET (outlets)
        if ((*each)->waiting)
            flush(outlets, *each);
    for (unsigned i = 0; i < outlets->tail_client_count; i++)
        if (outlets->tail_clients[i]->waiting)
            flush(outlets, outlets->tail_clients[i]);
}

bool outlets_push(struct outlets *outlets, bool now)
{
    bool again = false;
    FOR_EACH_OUTLET (outlets)
        again |= (*each)->destination->ops->push((*each)->destination, now);
    return again;
}

bool outlets_are_empty(const struct outlets *outlets)
{
    FOR_EACH_OUTLET (outlets)
        if (destination_count((*each)->destination).queued)
            return false;
    return true;
}
