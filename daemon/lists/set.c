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

void list_set_warn_of_slow(const struct list_set *set)
{
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        const struct lines *lines = &use->list->lines;
        for (uint32_t i = 0; use->list->slow && i < lines->count; i++) {
            if (!use->list->slow[i])
                continue;
            char *place = line_describe(lines, &lines->items[i]);
            log_warning("%s makes nearly every packet a candidate, which the CPU must confirm",
                        place);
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

/* Back ends only say whether a list has the packet. Events are few, so the search is repeated. */
void list_set_explain(const struct list_set *set, unsigned rule, const struct packet *packet,
                      const struct find *finds, struct event *event)
{
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        if (!(use->rules >> rule & 1))
            continue;
        struct list *list = use->list;
        struct gpucap_layers layers;
        gpucap_parse(packet->data, packet->size, event->link_type, &layers);
        uint32_t entry = list_search(list, packet->data, &layers);
        if (entry || (entry = finds_entry(finds, list)))
            describe(list, &list->lines.items[entry - 1], &event->matches[event->match_count++]);
    }
}
