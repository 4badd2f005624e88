#include "pipeline/alarm.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "flow/community.h"

static_assert(MAX_RECORDS_BYTES <= EVENT_RECORD_BYTES, "an event has room for any record");

/* Each event books an interval. A second's worth may be booked ahead, which is the burst. */
static bool is_within_rate(const struct alarm *alarm, const struct incident *incident)
{
    uint64_t *booked_ns = &incident->route->account->tally.events_booked_ns;
    uint64_t next_ns = MAX(*booked_ns, alarm->now_ns) + incident->ruleset->event_interval_ns;
    if (next_ns > alarm->now_ns + SECOND)
        return false;
    *booked_ns = next_ns;
    return true;
}

static struct event *find_room(const struct alarm *alarm)
{
    struct event *event;
    while (!(event = event_reserve(&alarm->events->packets)) && alarm->patient &&
           !*alarm->given_up) {
        eventfd_write(alarm->listener_fd, 1);
        clock_sleep(MS);
    }
    return event;
}

/* For the rule's first capture. One that is written late can only tell where its next packet goes,
 * which is not worth waiting for. */
static struct event_filing filing_of(const struct incident *incident)
{
    const struct route *route = incident->route;
    for (unsigned bit = 0; route->granted >> bit & 1; bit++) {
        unsigned number = route->outlet_of_bit[bit];
        const struct outlet *outlet = incident->ruleset->outlets[number];
        if (!outlet->writer)
            continue;
        uint64_t next = writer_taken(outlet->writer) + outlet->waiting;
        bool is_sent = incident->served >> number & 1;
        if (!is_sent && incident->pick->cut >> (route - incident->ruleset->routes) & 1)
            break;
        return outlet->delay ? (struct event_filing){outlet->serial, next + 1, 0}
                             : (struct event_filing){outlet->serial, next + !is_sent, clock_now()};
    }
    return (struct event_filing){0};
}

void alarm_raise(const struct alarm *alarm, const struct incident *incident)
{
    if (!alarm->events)
        return;
    struct event *event =
        alarm->patient || is_within_rate(alarm, incident) ? find_room(alarm) : NULL;
    if (!event) {
        counter_add(&incident->route->account->tally.counts[RULE_EVENTS_SUPPRESSED], 1);
        return;
    }
    event->type = incident->type;
    event->port = incident->port;
    event->link_type = incident->link_type;
    event->time_ns = incident->time_ns;
    event->generation = incident->ruleset->number;
    event->number = incident->number;
    TEXT_SET(event->rule, incident->route->account->name);
    if (incident->packet) {
        event->head_size = MIN(incident->packet->size, sizeof event->head);
        memcpy(event->head, incident->packet->data, event->head_size);
        community_id(incident->packet, incident->link_type, incident->pick->borrowed,
                     event->community_id);
    }
    event->match_count = 0;
    event->filing = incident->packet ? filing_of(incident) : (struct event_filing){0};
    event->record_size = incident->record_size;
    if (incident->record)
        memcpy(event->record, incident->record, incident->record_size);
    if (incident->type == EVENT_MATCH && incident->packet)
        list_set_explain(&incident->ruleset->lists,
                         (unsigned)(incident->route - incident->ruleset->routes), incident->packet,
                         incident->pick->finds, event);
    event_commit(&alarm->events->packets);
}
