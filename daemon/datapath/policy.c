#include "datapath/policy.h"

void policy_add_route(struct policy *policy, unsigned rule, unsigned sink)
{
    struct route *route = &policy->routes[rule];
    route->sink_of_bit[__builtin_popcount(route->granted)] = (uint8_t)sink;
    route->granted = route->granted << 1 | 1;
    route->sinks |= 1u << sink;
    policy->sink_rules[sink] |= UINT64_C(1) << rule;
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
