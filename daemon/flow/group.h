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

/* Gives the members that are up just now. While none is, each loses its usual share. */
void group_find_takers(const struct sink_group *group, struct sink *const sinks[],
                       struct sink_group *takers);

/* Returns a sink's number. */
static inline unsigned group_choose(const struct sink_group *takers, uint32_t balance_hash)
{
    uint64_t best = 0;
    for (const struct group_member *member = takers->members;
         member < takers->members + takers->member_count; member++) {
        /* Both are well mixed already. */
        uint64_t score = member->name_hash * (balance_hash | bits_below(FLOW_HASH_FLAG_BITS));
        best = MAX(best, (score & ~(uint64_t)UINT8_MAX) | member->sink);
    }
    return (uint8_t)best;
}
