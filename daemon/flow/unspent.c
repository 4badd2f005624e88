#include "flow/unspent.h"

uint32_t unspent_bytes(const struct find *finds)
{
    size_t size = sizeof(struct unspent);
    for (const struct find *find = finds; find; find = find->next)
        size += !find->is_plain ? sizeof(struct unspent_find) : 0;
    return (uint32_t)size;
}

void unspent_fill(struct unspent *unspent, const struct flow_plan *plan, uint64_t packet,
                  uint64_t rules, const struct find *finds)
{
    *unspent = (struct unspent){packet, rules, plan->epoch, 0};
    for (const struct find *find = finds; find; find = find->next)
        if (!find->is_plain)
            unspent->finds[unspent->count++] =
                (struct unspent_find){find->list->serial, find->entry, find->name};
}

uint64_t unspent_recall(const struct unspent *unspent, const struct flow_plan *plan,
                        uint64_t packet, struct find **finds)
{
    if (!unspent || unspent->packet != packet || unspent->epoch != plan->epoch)
        return 0;
    const struct list_set *set = plan->lists;
    for (const struct unspent_find *find = unspent->finds; find < unspent->finds + unspent->count;
         find++)
        for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
            if (use->list->serial == find->serial)
                finds_add(finds, use->list, find->entry, &find->name);
    return unspent->rules;
}
