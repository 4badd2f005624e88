#include "lists/set.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static_assert(LIST_KINDS <= EVENT_MATCHES_MOST, "an event has room for each kind");

static struct list_use *find_use(struct list_set *set, const char *path, enum list_kind kind,
                                 bool nocase, struct error *error)
{
    struct list_use *use = set->uses;
    for (; use < set->uses + set->count; use++)
        if (list_is(use->list, path, kind, nocase))
            return use;
    if (!(use->list = list_load(path, kind, nocase, error)))
        return NULL;
    set->count++;
    return use;
}

int list_set_load(struct list_set *set, const struct settings *settings, struct error *error)
{
    for (int kind = 0; kind < LIST_KINDS; kind++) {
        for (unsigned i = 0; i < settings->rule_count; i++) {
            const struct rule_settings *rule = &settings->rules[i];
            if (!rule->lists[kind])
                continue;
            bool nocase = rule->nocase && list_reads_payloads(kind);
            struct list_use *use = find_use(set, rule->lists[kind], kind, nocase, error);
            if (!use)
                return fail_from(error, rule->list_origins[kind]);
            use->rules |= UINT64_C(1) << i;
        }
    }
    return 0;
}

void list_set_clear(struct list_set *set)
{
    while (set->count)
        list_release(set->uses[--set->count].list);
}

void list_set_warn_of_fallbacks(const struct list_set *set)
{
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        const struct lines *lines = &use->list->lines;
        for (uint32_t i = 0; use->list->doubts && i < lines->count; i++) {
            if (!use->list->doubts[i])
                continue;
            char *place = line_describe(lines, &lines->items[i]);
            log_warning("%s is left to Hyperscan on the CPU, because %s", place,
                        use->list->doubts[i]);
            free(place);
        }
    }
}

static void describe(const struct list *list, const struct line *line, struct event_match *match)
{
    const char *text = line_text(&list->lines, line);
    size_t size = MIN(line->size, sizeof match->entry - 1);
    /* A cut inside one UTF-8 character would spoil all of them in JSON. */
    for (int back = 0; back < 3 && size < line->size && (text[size] & 0xc0) == 0x80; back++)
        size--;
    *(char *)mempcpy(match->entry, text, size) = '\0';
    match->list = list_names[list->kind];
    match->line = line->number;
}

uint32_t finds_entry(const struct find *finds, const struct list *list)
{
    while (finds && finds->list != list)
        finds = finds->next;
    return finds ? finds->entry : 0;
}

void finds_free(struct find *finds)
{
    for (struct find *next; finds; finds = next) {
        next = finds->next;
        free(finds);
    }
}

/* The worker names the regex that matched. For other lists the search is repeated, since it is
 * quick and events are few. */
static uint32_t entry_of(const struct list_use *use, const struct block_view *view, uint32_t index,
                         const struct find *finds)
{
    uint32_t found = finds_entry(finds, use->list);
    if (use->list->kind == LIST_REGEXES)
        return found ? found : view_regex_entry(view, index, use->rules);
    struct packet packet = view_packet(view, index);
    struct gpucap_layers layers;
    gpucap_parse(packet.data, packet.size, view->link_type, &layers);
    uint32_t entry = list_search(use->list, packet.data, &layers);
    return entry ? entry : found;
}

void list_set_explain(const struct list_set *set, unsigned rule, const struct block_view *view,
                      uint32_t index, const struct find *finds, struct event *event)
{
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        const struct lines *lines = &use->list->lines;
        uint32_t entry = use->rules >> rule & 1 ? entry_of(use, view, index, finds) : 0;
        if (entry && entry <= lines->count)
            describe(use->list, &lines->items[entry - 1], &event->matches[event->match_count++]);
    }
}
