#include "datapath/gates.h"

/* Whether these outlets can all stage, and there is room for their gates. */
static bool can_add(const struct gates *gates, uint64_t outlets)
{
    unsigned count = gates->count;
    while (outlets) {
        const struct destination *destination =
            gates->ruleset->outlets[take_lowest_bit(&outlets)]->destination;
        if (!destination->ops->staging)
            return false;
        count += destination->queue_count;
    }
    return count <= GATES_MOST;
}

void gates_arrange(struct gates *gates, const struct ruleset *ruleset)
{
    uint32_t gated = 0;
    gates->ruleset = ruleset;
    gates->rules = gates->count = 0;
    for (unsigned rule = 0; rule < ruleset->rule_count; rule++) {
        const struct route *route = &ruleset->routes[rule];
        uint64_t fresh = route->outlets & ~gated;
        if (route->kernel != NO_KERNEL || route->event || !can_add(gates, fresh))
            continue;
        gates->rules |= UINT64_C(1) << rule;
        gated |= route->outlets;
        while (fresh) {
            unsigned number = take_lowest_bit(&fresh);
            struct outlet *outlet = ruleset->outlets[number];
            gates->first[number] = (uint8_t)gates->count;
            for (unsigned queue = 0; queue < outlet->destination->queue_count; queue++)
                gates->list[gates->count++] = (struct gate){outlet, queue};
        }
    }
}

uint32_t gates_for(const struct gates *gates, uint64_t rules, unsigned queue)
{
    uint64_t outlets = 0;
    uint32_t taken = 0;
    for (rules = rules & ~gates->rules ? 0 : rules; rules;)
        outlets |= gates->ruleset->routes[take_lowest_bit(&rules)].outlets;
    while (outlets) {
        unsigned first = gates->first[take_lowest_bit(&outlets)];
        taken |= 1u << (first + destination_queue(gates->list[first].outlet->destination, queue));
    }
    return taken;
}
