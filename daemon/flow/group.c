#include "flow/group.h"

#include "lists/device/table.h"

void group_add(struct sink_group *group, const char *name, unsigned sink)
{
    uint64_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = table_hash(hash + (uint8_t)*at);
    /* Once more, or the hashes of names that count up could be evenly spaced, and skew the shares.
     */
    group->members[group->member_count++] = (struct group_member){table_hash(hash), sink};
}

void group_find_takers(const struct sink_group *group, struct sink *const sinks[],
                       struct sink_group *takers)
{
    takers->member_count = 0;
    for (unsigned i = 0; i < group->member_count; i++)
        if (!atomic_load_explicit(&sinks[group->members[i].sink]->is_down, memory_order_relaxed))
            takers->members[takers->member_count++] = group->members[i];
    if (!takers->member_count)
        *takers = *group;
}
