#include "pipeline/outlets.h"

#include "base/clock.h"

/* An outlet that several generations share comes up once for each. */
#define FOR_EACH_OUTLET(outlets)                                                                   \
    for (const struct generation *live = *(outlets)->live; live; live = live->next_live)           \
        for (struct outlet *const *each = live->ruleset->outlets;                                  \
             each < live->ruleset->outlets + live->ruleset->outlet_count; each++)

static bool may_wait(const struct outlets *outlets, struct outlet *outlet, size_t taken)
{
    outlet->stalled_ns = outlet->stalled_ns ? outlet->stalled_ns : clock_now();
    return !*outlets->given_up && !outlet->is_tap &&
           (outlets->patient || catchup_allows(&outlets->catchup, &outlet->packets[taken],
                                               clock_now() - outlet->stalled_ns));
}

static void flush(struct outlets *outlets, struct outlet *outlet)
{
    struct destination *destination = outlet->destination;
    size_t count = outlet->waiting;
    size_t taken = 0;
    outlet->waiting = 0;
    counter_add(&destination->addressed, count);
    for (;;) {
        size_t more = destination->ops->offer(destination, outlet->packets + taken,
                                              outlet->notes + taken, count - taken);
        outlet->stalled_ns = more ? 0 : outlet->stalled_ns;
        if ((taken += more) == count || !may_wait(outlets, outlet, taken))
            break;
        clock_sleep(20 * US + clock_backoff(clock_now() - outlet->stalled_ns, 5 * MS));
        outlets_push(outlets, false);
    }
    if (taken < count)
        destination_lose(destination, outlets->patient ? LOSS_SHUTDOWN : LOSS_QUEUE_FULL,
                         count - taken);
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

/* Where two rules share a destination, it gets the first one's bytes, once. */
static void send_to(struct outlets *outlets, const struct ruleset *ruleset, uint64_t chosen,
                    uint32_t served, const struct packet *packet, const struct note *note)
{
    for (unsigned i = 0; chosen && i < outlets->tap_count; i++) {
        struct outlet *tap = outlets->taps[i];
        if (served)
            tap->notes[tap->waiting - 1].rules |= note->rules;
        else
            add(outlets, tap, packet, note);
    }
    while (chosen) {
        unsigned number = take_lowest_bit(&chosen);
        struct outlet *outlet = ruleset->outlets[number];
        if (served >> number & 1)
            outlet->notes[outlet->waiting - 1].rules |= note->rules;
        else
            add(outlets, outlet, packet, note);
    }
}

/* An event tells of the packet as it arrived. */
static struct incident incident_of(enum event_type type, const struct feed *feed,
                                   const struct route *route, const struct packet *packet)
{
    return (struct incident){type,
                             feed_job(feed)->generation->ruleset,
                             route,
                             feed->lane->settings.port,
                             feed_link_type(feed),
                             packet->time_ns,
                             packet->wire_length,
                             .packet = packet};
}

static void tell(const struct outlets *outlets, enum event_type type, const struct feed *feed,
                 const struct route *route, const struct packet *packet)
{
    struct incident incident = incident_of(type, feed, route, packet);
    alarm_raise(&outlets->alarm, &incident);
}

static void tell_records(const struct outlets *outlets, const struct feed *feed,
                         const struct route *route, const struct packet *packet,
                         struct answer answer)
{
    struct incident incident = incident_of(EVENT_RECORD, feed, route, packet);
    counter_add(&route->account->tally.counts[RULE_RECORDS], answer.record_count);
    counter_add(&route->account->tally.counts[RULE_RECORDS_OVERFLOWED], answer.records_lost);
    incident.record_size = answer.record_size;
    for (size_t i = 0; i < answer.record_count; i++) {
        incident.record = answer.records + i * answer.record_size;
        alarm_raise(&outlets->alarm, &incident);
    }
}

static void count_match(const struct outlets *outlets, const struct feed *feed,
                        const struct route *route, const struct kept *kept)
{
    counter_add(&route->account->tally.counts[RULE_PACKETS], 1);
    if (route->event)
        tell(outlets, EVENT_MATCH, feed, route, &kept->packet);
}

/* A kernel reaches only the destinations that its rule grants. */
static uint32_t follow_kernel(const struct outlets *outlets, const struct feed *feed,
                              const struct route *route, const struct kept *kept,
                              struct packet *packet)
{
    struct answer answer = feed_answer(feed, kept, (unsigned)route->kernel, packet);
    uint32_t send_to = answer.send_to;
    counter *counts = route->account->tally.counts;
    if (send_to & OPEN_NET_PACKET_EVENT) {
        counter_add(&counts[RULE_PACKET_EVENTS], 1);
        tell(outlets, EVENT_PACKET, feed, route, &kept->packet);
    }
    if (send_to & SEND_TO_DESTINATIONS) {
        count_match(outlets, feed, route, kept);
        counter_add(&counts[RULE_UNROUTED], route->granted && !(send_to & route->granted));
    }
    if (answer.record_count)
        tell_records(outlets, feed, route, &kept->packet, answer);
    uint32_t chosen = 0;
    for (uint64_t bits = send_to & route->granted; bits;)
        chosen |= 1u << route->outlet_of_bit[take_lowest_bit(&bits)];
    return chosen;
}

void outlets_find_taps(struct outlets *outlets)
{
    outlets->tap_count = 0;
    for (size_t slot = 0; slot < MAX_TAPS; slot++) {
        struct outlet *tap = outlets->plugged[slot];
        if (tap)
            outlets->taps[outlets->tap_count++] = tap;
    }
}

void outlets_take(struct outlets *outlets, struct feed *feed)
{
    const struct kept *kept = &feed->kept[feed->next++];
    if (outlets_reached_limit(outlets))
        return;
    const struct job *job = feed_job(feed);
    const struct ruleset *ruleset = job->generation->ruleset;
    uint32_t served = 0;
    bool unjudged = false;
    for (uint64_t rules = kept->rules; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        const struct route *route = &ruleset->routes[rule];
        struct packet packet = kept->packet;
        uint32_t chosen = route->outlets;
        if (route->kernel == NO_KERNEL) {
            count_match(outlets, feed, route, kept);
        } else if (job->batch.skipped >> route->kernel & 1) {
            counter_add(&route->account->tally.counts[RULE_UNJUDGED], 1);
            chosen = route->unjudged_outlets;
            unjudged = true;
        } else {
            chosen = follow_kernel(outlets, feed, route, kept, &packet);
        }
        send_to(outlets, ruleset, chosen, served, &packet,
                &(struct note){kept->interface, 0, UINT64_C(1) << rule, ruleset->rule_names});
        served |= chosen;
    }
    if (served || unjudged) {
        feed->unsent--;
        counter_add(served ? &outlets->tally->kept : &outlets->tally->unjudged[DROP_FILTER_FAULT],
                    1);
    }
}

void outlets_flush(struct outlets *outlets)
{
    FOR_EACH_OUTLET (outlets)
        if ((*each)->waiting)
            flush(outlets, *each);
    for (unsigned i = 0; i < outlets->tap_count; i++)
        if (outlets->taps[i]->waiting)
            flush(outlets, outlets->taps[i]);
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
