/* What one version of the rules does with judged packets. It is all that the datapath knows of a
 * rule set, and does not change once the datapath has it. Masks have a bit for each rule, or for
 * each sink. */
#pragma once

#include "flow/group.h"
#include "flow/memory.h"

#define NO_KERNEL (-1)

/* Where one rule sends packets. */
struct route {
    int kernel;          /* its number in the program */
    unsigned kernel_bit; /* among a verdict's rules: that kernel has an answer */
    bool event;
    uint32_t sinks;
    uint32_t reached;        /* those, with each group's members in its place */
    uint32_t unjudged_sinks; /* those that get its packets once its kernel is set aside */
    uint32_t granted;        /* the bits of a kernel's mSendTo that have a sink */
    uint8_t sink_of_bit[MAX_SINKS];
    struct rule_counters *counters;
};

struct policy {
    uint64_t number; /* users know it as the generation */
    const struct results_shape *shape;
    struct flow_plan flows;
    struct flow_memory memory; /* the pipeline's */
    uint64_t event_interval_ns;

    unsigned rule_count;
    struct route routes[MAX_RULES];
    const char *rule_names[MAX_RULES];
    uint8_t kernel_rules[MAX_RULES]; /* by kernel */
    uint64_t plain_rules;            /* they have no kernel and raise no event */

    /* The captures, then the ports that rules name. After those come the ports that only earlier
     * rules did, which may still have a backlog. */
    unsigned named_count;
    unsigned sink_count;
    struct sink *sinks[MAX_SINKS + MAX_PORTS];
    unsigned capture_count;
    uint64_t sink_rules[MAX_SINKS]; /* those that name each */
    uint64_t delays_ns[MAX_SINKS];  /* the longest history that each gets */
    uint32_t unused_captures;       /* these are new, so any history is in time for them */

    /* In masks, groups take the numbers that named sinks leave over. */
    uint32_t group_sinks;
    struct sink_group groups[MAX_GROUPS];
};

/* From a group's index to its number among the sinks, and back. */
static inline unsigned policy_flip_group(unsigned number)
{
    return MAX_SINKS - 1 - number;
}

/* Puts in each group's place the member that gets the flow, for each of several flows. */
void policy_choose_each(const struct policy *policy, uint64_t sinks,
                        const uint32_t balance_hashes[], uint32_t count, uint64_t chosen[]);

/* For one. */
static inline uint32_t policy_choose_members(const struct policy *policy, uint32_t sinks,
                                             uint32_t balance_hash)
{
    uint64_t chosen = sinks;
    if (sinks & policy->group_sinks)
        policy_choose_each(policy, sinks, &balance_hash, 1, &chosen);
    return (uint32_t)chosen;
}

/* Puts all its members there. */
uint32_t policy_all_members(const struct policy *policy, uint32_t sinks);

/* Appends a sink to a rule's. A group has its members by then. */
void policy_add_route(struct policy *policy, unsigned rule, unsigned sink);

bool policy_has_sink(const struct policy *policy, const struct sink *sink);

/* The sinks that a kernel's bits stand for. */
static inline uint32_t route_sinks(const struct route *route, uint32_t send_to)
{
    uint32_t sinks = 0;
    for (uint64_t bits = send_to & route->granted; bits;)
        sinks |= 1u << route->sink_of_bit[take_lowest_bit(&bits)];
    return sinks;
}

/* Where a flow goes that the pick says a rule follows. */
uint32_t policy_flow_sinks(const struct policy *policy, unsigned rule, const struct pick *pick);

/* Whether a rule that follows flows may send only what its kernel has sent. */
static inline bool policy_needs_edits(const struct policy *policy, unsigned rule)
{
    return policy->flows.editing >> rule & 1 ||
           policy->routes[rule].counters->edited_in == policy->number;
}
