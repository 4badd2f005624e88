#include "programs/client/event_fragments.h"

#include <stdlib.h>

#define GROWTH 1024

struct sighting {
    struct fragment_stamp first;
    struct fragment_tally tally;
    uint64_t whole_ns; /* when its datagram became whole, or UINT64_MAX */
    enum content {
        CONTENT_UNKNOWN,
        CONTENT_CONVERSATION,
        CONTENT_FRAGMENT, /* a later one, of the datagram `inner` */
    } content;
    struct community_id conversation;
    struct flow_key inner;
};

void event_fragments_add(struct event_fragments *fragments, struct flow_key name, uint64_t time_ns)
{
    if (fragments->count % GROWTH == 0)
        fragments->items = must(
            reallocarray(fragments->items, fragments->count + GROWTH, sizeof *fragments->items));
    fragments->items[fragments->count++] = (struct event_fragment){.stamp = {name, time_ns}};
}

void event_fragments_sort(struct event_fragments *fragments)
{
    stamps_sort(fragments->items, fragments->count, sizeof *fragments->items);
}

/* The earliest of that name at or after the time, or NULL. */
static struct event_fragment *find(const struct event_fragments *fragments,
                                   const struct flow_key *name, uint64_t time_ns)
{
    struct event_fragment *items = fragments->items;
    size_t low = stamps_count_before(items, fragments->count, sizeof *items,
                                     (struct fragment_stamp){*name, time_ns});
    return low < fragments->count && stamp_has_name(&items[low].stamp, name) ? &items[low] : NULL;
}

void event_fragments_take(struct event_fragments *fragments, const struct ip_fragment layers[],
                          unsigned count, uint64_t time_ns, const struct conversation *conversation)
{
    for (const struct ip_fragment *layer = layers; layer < layers + count; layer++) {
        const struct ip_fragment *innermost = &layers[count - 1];
        struct event_fragment *head = find(fragments, &layer->name, 0);
        if (head && !layer->offset) {
            if (fragments->sighting_count % GROWTH == 0)
                fragments->sightings =
                    must(reallocarray(fragments->sightings, fragments->sighting_count + GROWTH,
                                      sizeof *fragments->sightings));
            fragments->sightings[fragments->sighting_count] =
                (struct sighting){.first = {layer->name, time_ns},
                                  .whole_ns = UINT64_MAX,
                                  .content = conversation        ? CONTENT_CONVERSATION
                                             : innermost->offset ? CONTENT_FRAGMENT
                                                                 : CONTENT_UNKNOWN,
                                  .conversation = conversation ? community_id_of(conversation)
                                                               : (struct community_id){{0}},
                                  .inner = innermost->name};
            head->latest = ++fragments->sighting_count;
        }
        if (!head || !head->latest)
            continue;
        struct sighting *sighting = &fragments->sightings[head->latest - 1];
        fragment_tally_add(&sighting->tally, fragment_part_of(layer));
        if (fragment_tally_is_whole(&sighting->tally))
            sighting->whole_ns = MIN(sighting->whole_ns, time_ns);
    }
}

/* As in datagrams_want, a datagram that is not yet whole keeps what comes. Either may be NULL. */
static const struct sighting *choose(const struct fragment_stamp *event,
                                     const struct sighting *before, const struct sighting *after)
{
    if (before && (!stamp_has_name(&before->first, &event->name) ||
                   event->time_ns - before->first.time_ns > DATAGRAM_NS))
        before = NULL;
    if (after && (!stamp_has_name(&after->first, &event->name) ||
                  after->first.time_ns - event->time_ns > DATAGRAM_BEFORE_NS))
        after = NULL;
    if (!before || !after)
        return before ? before : after;
    /* pcap has cut the file's times to microseconds. */
    uint64_t stored_ns = event->time_ns - event->time_ns % US;
    uint64_t pause_ns = stored_ns - MIN(stored_ns, before->whole_ns);
    return later_datagram_owns(pause_ns, after->first.time_ns - event->time_ns) ? after : before;
}

bool event_fragments_place(struct event_fragments *fragments,
                           void (*take)(void *context, struct community_id id), void *context)
{
    const struct sighting *sightings = fragments->sightings;
    size_t count = fragments->sighting_count;
    stamps_sort(fragments->sightings, count, sizeof *sightings);
    bool has_led_inside = false;
    size_t left = 0;
    for (size_t i = 0, next = 0; i < fragments->count; i++) {
        struct fragment_stamp event = fragments->items[i].stamp;
        while (next < count && stamps_compare(&sightings[next], &event) <= 0)
            next++;
        const struct sighting *owner = choose(&event, next ? &sightings[next - 1] : NULL,
                                              next < count ? &sightings[next] : NULL);
        if (owner && owner->content == CONTENT_CONVERSATION) {
            take(context, owner->conversation);
            continue;
        }
        bool leads_inside = owner && owner->content == CONTENT_FRAGMENT;
        has_led_inside |= leads_inside;
        if (leads_inside)
            event = (struct fragment_stamp){owner->inner, owner->first.time_ns};
        fragments->items[left++] = (struct event_fragment){.stamp = event};
    }
    fragments->count = left;
    fragments->sighting_count = 0;
    event_fragments_sort(fragments);
    return has_led_inside;
}

bool event_fragments_want(const struct event_fragments *fragments,
                          const struct ip_fragment *fragment, uint64_t time_ns)
{
    const struct event_fragment *event =
        find(fragments, &fragment->name, time_ns - MIN(time_ns, DATAGRAM_BEFORE_NS));
    return event && event->stamp.time_ns <= time_ns + DATAGRAM_BEFORE_NS;
}

void event_fragments_clear(struct event_fragments *fragments)
{
    free(fragments->items);
    free(fragments->sightings);
}
