#include "lists/finds.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "lists/device/domains.h"

static_assert(LIST_KINDS <= EVENT_MATCHES_MOST, "an event has room for each kind");
static_assert(NAME_BYTES <= EVENT_HOST_NAME_BYTES, "and for any name");

void finds_add(struct find **finds, const struct list *list, uint32_t entry,
               const struct name *name)
{
    if (!entry)
        return;
    struct find *find = must(malloc(sizeof *find));
    *find = (struct find){list, entry, .next = *finds};
    if (name)
        find->name = *name;
    *finds = find;
}

void finds_free(struct find *finds)
{
    for (struct find *next; finds; finds = next) {
        next = finds->next;
        free(finds);
    }
}

static const struct find *find_in(const struct find *finds, const struct list *list)
{
    while (finds && finds->list != list)
        finds = finds->next;
    return finds;
}

uint32_t finds_entry(const struct find *finds, const struct list *list)
{
    const struct find *find = find_in(finds, list);
    return find ? find->entry : 0;
}

uint64_t finds_rules(const struct find *finds, const struct list_set *set)
{
    uint64_t rules = 0;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        rules |= find_in(finds, use->list) ? use->rules : 0;
    return rules;
}

static const struct find *find_for(const struct block_view *view, uint32_t index,
                                   const struct find *finds, const struct list *list)
{
    const struct find *find = find_in(finds, list);
    return find || !view->finds ? find : find_in(view->finds[index - view->first], list);
}

/* `known` are more finds in the packet, and may be NULL. */
static uint64_t confirm(const struct list_set *set, const uint8_t *packet,
                        const struct gpucap_layers *layers, const struct find *known,
                        uint64_t rules, struct find **finds)
{
    rules &= finds_rules(*finds, set);
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        if (!(rules & use->rules) || find_in(*finds, use->list) || find_in(known, use->list))
            continue;
        uint32_t entry = list_search(use->list, packet, layers);
        finds_add(finds, use->list, entry, NULL);
        if (entry)
            (*finds)->is_plain = true;
        rules &= entry ? UINT64_MAX : ~use->rules;
    }
    return rules;
}

uint64_t finds_confirm(const struct list_set *set, const struct block_view *view, uint32_t index,
                       uint64_t rules, struct find **finds)
{
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    return confirm(set, packet.data, &layers, view->finds ? view->finds[index - view->first] : NULL,
                   rules & READ_ONCE(view->expressed[index]), finds);
}

uint64_t finds_confirm_joined(const struct list_set *set, const struct packet *joined,
                              const struct gpucap_layers *layers, uint64_t expressed,
                              uint64_t rules, struct find **finds)
{
    rules = confirm(set, joined->data, layers, NULL, rules & expressed, finds);
    if (*finds)
        (*finds)->joined = joined;
    return rules;
}

/* Returns its place in the event's texts, which is 0 for an empty one. */
static uint16_t add_text(struct event *event, struct span text)
{
    /* A cut inside one UTF-8 character would spoil all of them in JSON. */
    size_t room = sizeof event->texts - event->texts_size;
    size_t size = room ? span_fit(text, MIN(room, EVENT_TEXT_BYTES) - 1) : 0;
    if (!size)
        return 0;
    uint16_t at = event->texts_size;
    *(char *)mempcpy(event->texts + at, text.at, size) = '\0';
    event->texts_size += (uint16_t)(size + 1);
    return at;
}

static void describe(const struct list *list, const struct line *line, struct event *event)
{
    const struct lines *lines = &list->lines;
    struct event_match *match = &event->matches[event->match_count++];
    struct context context = line_context(lines, line);
    *match = (struct event_match){list_names[list->kind], .line = line->number};
    match->entry = add_text(event, line_span(lines, line));
    if (lines->is_feed || lines->files.count > 1 || list->kind == LIST_INDICATORS)
        match->file = add_text(event, span_of(lines->files.items[line->file]));
    match->malware = add_text(event, context.fields[CONTEXT_MALWARE]);
    match->description = add_text(event, context.fields[CONTEXT_DESCRIPTION]);
    match->confidence = add_text(event, context.fields[CONTEXT_CONFIDENCE]);
}

static void give_name(const struct name *name, struct event *event)
{
    event->host_name_size = name->size;
    for (uint32_t i = 0; i < name->size; i++)
        event->host_name[i] = name->text[i] == NAME_DOT_IN_LABEL ? '.' : name->text[i];
}

/* The worker names the regex that matched. For other lists the search is repeated, since it is
 * quick and events are few. */
static uint32_t entry_of(const struct list_use *use, const struct block_view *view, uint32_t index,
                         const struct find *find, struct event *event)
{
    if (use->list->kind == LIST_REGEXES)
        return find ? find->entry : view_regex_entry(view, index, use->rules);
    if (find && find->name.size) {
        give_name(&find->name, event);
        return find->entry;
    }
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    struct name name;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    bool has_name = list_searched_as(use->list->kind) == LIST_DOMAINS;
    uint32_t entry = has_name
                         ? domains_find_name(use->list->table.data, packet.data, &layers, &name)
                         : list_search(use->list, packet.data, &layers);
    if (has_name && entry && name.size)
        give_name(&name, event);
    return entry || !find ? entry : find->entry;
}

void finds_explain(const struct list_set *set, unsigned rule, const struct block_view *view,
                   uint32_t index, const struct find *finds, struct event *event)
{
    event->texts[0] = '\0';
    event->texts_size = 1;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        const struct lines *lines = &use->list->lines;
        uint32_t entry =
            use->rules >> rule & 1
                ? entry_of(use, view, index, find_for(view, index, finds, use->list), event)
                : 0;
        if (entry && entry <= lines->count)
            describe(use->list, &lines->items[entry - 1], event);
    }
}
