#include "datapath/policy.h"

void policy_choose_each(const struct policy *policy, uint64_t sinks,
                        const uint32_t balance_hashes[], uint32_t count, uint64_t chosen[])
{
    for (uint32_t i = 0; i < count; i++)
        chosen[i] = sinks & ~(uint64_t)policy->group_sinks;
    for (uint64_t groups = sinks & policy->group_sinks; groups;) {
        struct sink_group takers;
        group_find_takers(&policy->groups[policy_flip_group(take_lowest_bit(&groups))],
                          policy->sinks, &takers);
        for (uint32_t i = 0; i < count; i++)
            chosen[i] |= UINT64_C(1) << group_choose(&takers, balance_hashes[i]);
    }
}

uint32_t policy_all_members(const struct policy *policy, uint32_t sinks)
{
    for (uint64_t groups = sinks & policy->group_sinks; groups;) {
        const struct sink_group *group =
            &policy->groups[policy_flip_group(take_lowest_bit(&groups))];
        for (unsigned i = 0; i < group->member_count; i++)
            sinks |= 1u << group->members[i].sink;
    }
    return sinks & ~policy->group_sinks;
}

void policy_add_route(struct policy *policy, unsigned rule, unsigned sink)
{
    struct route *route = &policy->routes[rule];
    route->sink_of_bit[__builtin_popcount(route->granted)] = (uint8_t)sink;
    route->granted = route->granted << 1 | 1;
    route->sinks |= 1u << sink;
    route->reached = policy_all_members(policy, route->sinks);
    for (uint64_t sinks = route->reached; sinks;)
        policy->sink_rules[take_lowest_bit(&sinks)] |= UINT64_C(1) << rule;
}

bool policy_has_sink(const struct policy *policy, const struct sink *sink)
{
    bool found = false;
    for (unsigned i = 0; i < policy->sink_count; i++)
        found |= policy->sinks[i] == sink;
    return found;
}

uint32_t policy_flow_sinks(const struct policy *policy, unsigned rule, const struct pick *pick)
{
    const struct flow_plan *plan = &policy->flows;
    const struct route *route = &policy->routes[rule];
    if (!(plan->choosing >> rule & 1))
        return route->sinks;
    return route_sinks(route, flow_rule_send_to(&plan->rules[rule], *pick_sinks(pick, plan, rule)));
}
