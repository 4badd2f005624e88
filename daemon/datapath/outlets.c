#include "datapath/outlets.h"

#include <string.h>

#include "base/clock.h"
#include "datapath/history_queue.h"

/* A sink that several worker instances share comes up once for each. */
#define FOR_EACH_SINK(outlets)                                                                     \
    for (const struct worker_instance *live = *(outlets)->live; live; live = live->next_live)      \
        for (struct sink_entry *const *each = live->ruleset->entries;                              \
             each < live->ruleset->entries + live->ruleset->sink_count; each++)

static bool may_wait(const struct outlets *outlets, struct sink_entry *sink_entry, size_t taken)
{
    sink_entry->stalled_ns = sink_entry->stalled_ns ? sink_entry->stalled_ns : clock_now();
    return !*outlets->given_up && !sink_entry->is_tail_client &&
           (outlets->blocking ||
            backpressure_allows(&outlets->backpressure, &sink_entry->packets[taken],
                                clock_now() - sink_entry->stalled_ns));
}

/* Takes out the packet at `first`, and the later ones for its queue. Returns how many they were. */
static size_t strike_queue(struct sink_entry *sink_entry, size_t first, size_t count)
{
    unsigned full = sink_queue(sink_entry->sink, sink_entry->metadata[first].queue);
    size_t end = first;
    for (size_t i = first; i < count; i++) {
        if (sink_queue(sink_entry->sink, sink_entry->metadata[i].queue) == full)
            continue;
        sink_entry->packets[end] = sink_entry->packets[i];
        sink_entry->metadata[end++] = sink_entry->metadata[i];
    }
    return count - end;
}

static void flush(struct outlets *outlets, struct sink_entry *sink_entry)
{
    struct sink *sink = sink_entry->sink;
    size_t count = sink_entry->waiting;
    size_t taken = 0;
    sink_entry->waiting = 0;
    counter_add(&sink->addressed, count);
    while (taken < count) {
        size_t more = sink->ops->offer(sink, sink_entry->packets + taken,
                                       sink_entry->metadata + taken, count - taken);
        sink_entry->stalled_ns = more ? 0 : sink_entry->stalled_ns;
        if ((taken += more) == count)
            return;
        if (may_wait(outlets, sink_entry, taken)) {
            clock_sleep(20 * US + clock_backoff(clock_now() - sink_entry->stalled_ns, 5 * MS));
            outlets_push(outlets, false);
            continue;
        }
        size_t lost = strike_queue(sink_entry, taken, count);
        sink_lose(sink, outlets->blocking ? LOSS_SHUTDOWN : LOSS_QUEUE_FULL, lost);
        count -= lost;
    }
}

/* The packet stays the sink's last until the next is added. */
static void add(struct outlets *outlets, struct sink_entry *sink_entry, const struct packet *packet,
                const struct packet_metadata *metadata)
{
    if (sink_entry->waiting == SINK_BURST)
        flush(outlets, sink_entry);
    sink_entry->packets[sink_entry->waiting] = *packet;
    sink_entry->metadata[sink_entry->waiting++] = *metadata;
}

/* A packet on its way through the rules that want it. */
struct passage {
    struct outlets *outlets;
    const struct origin *origin;
    const struct kept *kept;
    const struct pick *pick;
    const struct ruleset *ruleset;
    uint32_t served; /* the sinks that have it */
    bool is_unjudged;
};

/* Where two rules share a sink, it gets the first one's bytes, once. */
static void send_to(struct passage *passage, uint64_t chosen, unsigned rule,
                    const struct packet *packet)
{
    struct outlets *outlets = passage->outlets;
    const struct ruleset *ruleset = passage->ruleset;
    const struct packet *original = &passage->kept->packet;
    struct packet_metadata metadata = {passage->kept->interface, origin_queue(passage->origin), 0,
                                       UINT64_C(1) << rule, ruleset->rule_names};
    for (unsigned i = 0; chosen && i < outlets->tail_client_count; i++) {
        struct sink_entry *tail_client = outlets->tail_clients[i];
        if (passage->served)
            tail_client->metadata[tail_client->waiting - 1].rules |= metadata.rules;
        else
            add(outlets, tail_client, packet, &metadata);
    }
    while (chosen) {
        unsigned number = take_lowest_bit(&chosen);
        struct sink_entry *sink_entry = ruleset->entries[number];
        if (sink_entry->history_queue)
            history_queue_add(
                sink_entry->history_queue, outlets->history, passage->pick->held, ruleset, rule,
                packet->data != original->data || packet->size != original->size ? packet : NULL);
        else if (passage->served >> number & 1)
            sink_entry->metadata[sink_entry->waiting - 1].rules |= metadata.rules;
        else
            add(outlets, sink_entry, packet, &metadata);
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
                             passage->origin->job->rx_queue->rx_ring->settings.port,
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
    send_to &= SEND_TO_SINKS;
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
            route->unjudged_sinks &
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
    uint32_t chosen = route->sinks;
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
        chosen = route_sinks(route, answer.send_to);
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
        return route->sinks;
    return route_sinks(route, flow_rule_send_to(&plan->rules[rule], *pick_sinks(pick, plan, rule)));
}

void outlets_watch_kernels(const struct ruleset *ruleset, const struct block_view *view,
                           const struct kept *kept)
{
    for (uint64_t rules = kept->rules & view->plan->choosing & ~view->plan->editing; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        struct packet left;
        if (view_ask_kernel(view, kept->index, kept->rules, rule, &left) &&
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
        struct sink_entry *tail_client = outlets->plugged[slot];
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
                              .ruleset = origin->job->instance->ruleset};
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

void outlets_announce(struct outlets *outlets, struct sink_entry *sink_entry, size_t count)
{
    if (sink_entry->waiting)
        flush(outlets, sink_entry);
    counter_add(&sink_entry->sink->addressed, count);
}

void outlets_flush(struct outlets *outlets)
{
    FOR_EACH_SINK(outlets)
    if ((*each)->waiting)
        flush(outlets, *each);
    for (unsigned i = 0; i < outlets->tail_client_count; i++)
        if (outlets->tail_clients[i]->waiting)
            flush(outlets, outlets->tail_clients[i]);
}

bool outlets_push(struct outlets *outlets, bool now)
{
    bool again = false;
    FOR_EACH_SINK(outlets)
    again |= (*each)->sink->ops->push((*each)->sink, now);
    return again;
}

bool outlets_are_empty(const struct outlets *outlets)
{
    FOR_EACH_SINK(outlets)
    if (sink_count((*each)->sink).queued)
        return false;
    return true;
}
