/* Gives a flow to one member of a group, by rendezvous hashing: each member scores the flow by its
 * own name, and the highest that is up takes it. So a member's coming or going moves only its own
 * flows, and their order means nothing. */
#pragma once

#include "block/flow_metadata.h"
#include "block/sink.h"

struct sink_group {
    unsigned member_count;
    struct group_member {
        uint64_t name_hash;
        unsigned sink; /* its number in the policy */
    } members[MAX_SINKS];
};

void group_add(struct sink_group *group, const char *name, unsigned sink);

/* Returns a sink's number. While all are down, each loses its usual share. */
static inline unsigned group_choose(const struct sink_group *group, struct sink *const sinks[],
                                    uint32_t balance_hash)
{
    uint64_t best = 0;
    for (const struct group_member *member = group->members;
         member < group->members + group->member_count; member++) {
        uint64_t is_up = !atomic_load_explicit(&sinks[member->sink]->is_down, memory_order_relaxed);
        /* Both are well mixed already. */
        uint64_t score = member->name_hash * (balance_hash | bits_below(FLOW_HASH_FLAG_BITS));
        score = is_up << 63 | score >> 9 << 8 | member->sink;
        best = MAX(best, score);
    }
    return (uint8_t)best;
}
