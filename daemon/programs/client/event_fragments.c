#include "programs/client/event_fragments.h"

#include <stdlib.h>
#include <string.h>

#include "programs/client/datagrams.h"

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct flow_key));
}

void event_fragments_add(struct event_fragments *fragments, struct flow_key name, uint64_t time_ns)
{
    if (fragments->count % 1024 == 0)
        fragments->items =
            must(reallocarray(fragments->items, fragments->count + 1024, sizeof *fragments->items));
    fragments->items[fragments->count++] = (struct event_fragment){name, .time_ns = time_ns};
}

void event_fragments_sort(struct event_fragments *fragments)
{
    if (fragments->count)
        qsort(fragments->items, fragments->count, sizeof *fragments->items, compare);
}

/* Returns how many have that name. They lie together. */
static size_t find(const struct event_fragments *fragments, const struct flow_key *name,
                   struct event_fragment **first)
{
    struct event_fragment *items = fragments->items;
    struct event_fragment *end = *first =
        fragments->count ? bsearch(name, items, fragments->count, sizeof *items, compare) : NULL;
    if (!end)
        return 0;
    while (*first > items && compare(*first - 1, name) == 0)
        --*first;
    while (end < items + fragments->count && compare(end, name) == 0)
        end++;
    return (size_t)(end - *first);
}

static uint64_t distance(const struct event_fragment *fragment, uint64_t time_ns)
{
    return MAX(fragment->time_ns, time_ns) - MIN(fragment->time_ns, time_ns);
}

void event_fragments_take_first(struct event_fragments *fragments, const struct ip_fragment *first,
                                uint64_t time_ns, const struct conversation *conversation)
{
    struct event_fragment *each;
    for (size_t left = find(fragments, &first->name, &each); left; left--, each++) {
        uint64_t distance_ns = distance(each, time_ns);
        if (distance_ns > (time_ns > each->time_ns ? DATAGRAM_BEFORE_NS : DATAGRAM_NS) ||
            (each->has_conversation && distance_ns >= each->distance_ns))
            continue;
        each->has_conversation = true;
        each->conversation = community_id_of(conversation);
        each->distance_ns = distance_ns;
    }
}

bool event_fragments_want(const struct event_fragments *fragments,
                          const struct ip_fragment *fragment, uint64_t time_ns)
{
    struct event_fragment *each;
    for (size_t left = find(fragments, &fragment->name, &each); left; left--, each++)
        if (!each->has_conversation && distance(each, time_ns) <= DATAGRAM_BEFORE_NS)
            return true;
    return false;
}
