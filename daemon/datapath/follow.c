#include "datapath/follow.h"

#include "datapath/history_replay.h"
#include "flow/device/signature.h"
#include "flow/key.h"

struct following {
    struct slice_work *work;
    const struct policy *policy;
    unsigned rule;
    uint32_t balance_hash;
    uint64_t clock_ns;
};

bool follow_ask(struct follow_queue *queue, const char *rule, const struct flow_name *flow)
{
    uint64_t asked = counter_get(&queue->asked);
    if (asked - counter_get(&queue->taken) == FOLLOW_REQUESTS)
        return false;
    struct follow_request *request = &queue->requests[asked % FOLLOW_REQUESTS];
    TEXT_SET(request->rule, rule);
    request->key = flow_key_named(flow);
    counter_set(&queue->asked, asked + 1);
    return true;
}

static void begin(void *context, const struct flow *flow)
{
    const struct following *following = context;
    const struct policy *policy = following->policy;
    counter_add(&policy->routes[following->rule].counters->counts[RULE_FLOWS], 1);
    if (policy->flows.replaying >> following->rule & 1)
        history_replay_flow(following->work, policy, following->rule, flow, following->balance_hash,
                            following->clock_ns);
}

void follow_take(struct follow_queue *queue, struct slice_work *work, const struct flows *flows,
                 const struct policy *policy)
{
    uint64_t left = counter_get(&queue->asked) - counter_get(&queue->taken);
    if (!left)
        return;
    slice_begin_alone(work);
    for (; left; left--) {
        const struct follow_request *request =
            &queue->requests[counter_get(&queue->taken) % FOLLOW_REQUESTS];
        for (uint64_t rules = policy->flows.following & ~policy->flows.shadowing; rules;) {
            struct following following = {work, policy, take_lowest_bit(&rules),
                                          balance_hash_of(&request->key), flows->clock.time_ns};
            if (strcmp(policy->rule_names[following.rule], request->rule) == 0)
                tracker_follow(flows->memory.tracker, &request->key, &policy->flows, following.rule,
                               following.clock_ns, begin, &following);
        }
        counter_add(&queue->taken, 1);
    }
    slice_end(work);
}
