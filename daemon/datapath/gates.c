#include "datapath/gates.h"

/* Whether these sinks can all stage, and there is room for their gates. */
static bool can_add(const struct gates *gates, uint64_t outlets)
{
    unsigned count = gates->count;
    while (outlets) {
        const struct sink *sink = gates->ruleset->entries[take_lowest_bit(&outlets)]->sink;
        if (!sink->ops->staging)
            return false;
        count += sink->queue_count;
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
        uint64_t fresh = route->sinks & ~gated;
        if (route->kernel != NO_KERNEL || route->event || !can_add(gates, fresh))
            continue;
        gates->rules |= UINT64_C(1) << rule;
        gated |= route->sinks;
        while (fresh) {
            unsigned number = take_lowest_bit(&fresh);
            struct sink_entry *sink_entry = ruleset->entries[number];
            gates->first[number] = (uint8_t)gates->count;
            for (unsigned queue = 0; queue < sink_entry->sink->queue_count; queue++)
                gates->list[gates->count++] = (struct gate){sink_entry, queue};
        }
    }
}

uint32_t gates_for(const struct gates *gates, uint64_t rules, unsigned queue)
{
    uint64_t outlets = 0;
    uint32_t taken = 0;
    for (rules = rules & ~gates->rules ? 0 : rules; rules;)
        outlets |= gates->ruleset->routes[take_lowest_bit(&rules)].sinks;
    while (outlets) {
        unsigned first = gates->first[take_lowest_bit(&outlets)];
        taken |= 1u << (first + sink_queue(gates->list[first].sink_entry->sink, queue));
    }
    return taken;
}
