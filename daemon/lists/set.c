#include "lists/set.h"

#include <stdlib.h>

#include "base/log.h"

static struct list_use *find_use(struct list_set *set, const struct paths *paths,
                                 enum list_kind kind, bool nocase, struct error *error)
{
    struct list_use *use = set->uses;
    for (; use < set->uses + set->count; use++)
        if (list_is(use->list, paths, kind, nocase))
            return use;
    if (!(use->list = list_load(paths, kind, nocase, error)))
        return NULL;
    set->count++;
    return use;
}

int list_set_load(struct list_set *set, const struct settings *settings, struct error *error)
{
    static const enum list_kind order[LIST_KINDS] = {LIST_ADDRESSES, LIST_DOMAINS, LIST_INDICATORS,
                                                     LIST_STRINGS, LIST_REGEXES};
    for (int turn = 0; turn < LIST_KINDS; turn++) {
        enum list_kind kind = order[turn];
        for (unsigned i = 0; i < settings->rule_count; i++) {
            const struct rule_settings *rule = &settings->rules[i];
            if (!rule->lists[kind].count)
                continue;
            bool nocase = rule->nocase && list_reads_payloads(kind);
            struct list_use *use = find_use(set, &rule->lists[kind], kind, nocase, error);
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

uint32_t list_set_kinds(const struct list_set *set, uint64_t rules)
{
    uint64_t kinds = 0;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        kinds |= use->rules & rules ? ((const struct table *)use->list->table.data)->kinds : 0;
    return (uint32_t)kinds;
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
