#include "flow/group.h"

#include "lists/device/table.h"

void group_add(struct sink_group *group, const char *name, unsigned sink)
{
    uint64_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = table_hash(hash + (uint8_t)*at);
    group->members[group->member_count++] = (struct group_member){hash, sink};
}
