#include "flow/plan.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

/* Without a flow_timeout. */
#define TIMEOUT_NS (120 * SECOND)
#define FOLLOWED_TIMEOUT_NS (90 * 60 * SECOND)

static uint64_t seed;

static void choose_seed(void)
{
    arc4random_buf(&seed, sizeof seed);
}

uint64_t flow_seed(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_seed);
    return seed;
}

static bool shares_a_sink(const struct rule_settings *one, const struct rule_settings *other)
{
    return (one->reached[SINK_CAPTURE] & other->reached[SINK_CAPTURE]) ||
           (one->reached[SINK_PORT] & other->reached[SINK_PORT]);
}

static bool sends_all_it_meets(const struct rule_settings *rule)
{
    return !rule->kernel && !rule_has_flows(rule);
}

static bool covers(const struct rule_settings *rule, const struct rule_settings *other)
{
    bool does = sends_all_it_meets(rule) && sends_all_it_meets(other) && !other->event &&
                !(rule->except && rule->except != other->except);
    for (unsigned i = 0; i < other->to_count; i++) {
        bool is_named = false;
        for (unsigned each = 0; each < rule->to_count; each++)
            is_named |= sink_ref_equals(rule->to[each], other->to[i]);
        does &= is_named;
    }
    return does && other->to_count && !other->is_excepted;
}

static void plan_reach(struct flow_plan *plan, const struct settings *settings, unsigned number)
{
    const struct rule_settings *rule = &settings->rules[number];
    bool is_held = false;
    for (unsigned i = 0; i < settings->rule_count; i++) {
        is_held |= settings->rules[i].history_ns && shares_a_sink(rule, &settings->rules[i]);
        plan->rules[number].covered |= (uint64_t)covers(rule, &settings->rules[i]) << i;
    }
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        bool listens = settings->input || rule_listens(rule, port);
        plan->listening[port] |= (uint64_t)listens << number;
        plan->held_ports |= (uint32_t)(listens && is_held) << port;
    }
}

static void plan_kernel(struct flow_plan *plan, const struct settings *settings,
                        const struct program *program, unsigned kernel)
{
    const struct pass *pass = program_kernel(program, kernel);
    struct flow_rule *rule = &plan->rules[pass->owner];
    unsigned to_count = settings->rules[pass->owner].to_count;
    uint64_t bit = plan->following & ~plan->shadowing & UINT64_C(1) << pass->owner;
    rule->kernel = kernel;
    rule->kernel_bit = pass->rule;
    rule->granted = to_count ? (uint32_t)bits_below(to_count) : SEND_TO_SINKS;
    rule->fingerprint = pass->fingerprint;
    plan->verdict_bits |= UINT64_C(1) << pass->rule;
    plan->choosing |= to_count ? bit : 0;
    plan->editing |= to_count && (pass->effects & KERNEL_EDITS) ? bit : 0;
    plan->rewriting |= program_kernel_rewrites(program, kernel) ? plan->editing & bit : 0;
}

static struct flow_timeouts plan_timeouts(uint64_t given_ns, uint64_t history_ns)
{
    if (given_ns && history_ns > given_ns)
        log_warning("the history is longer than the flow timeout, and ends at any pause of that "
                    "length");
    if (given_ns)
        return (struct flow_timeouts){given_ns, given_ns, given_ns};
    uint64_t other_ns = MAX(TIMEOUT_NS, history_ns + 1);
    return (struct flow_timeouts){TIMEOUT_NS, other_ns, MAX(FOLLOWED_TIMEOUT_NS, other_ns)};
}

void flow_plan_make(struct flow_plan *plan, const struct settings *settings,
                    const struct program *program, const struct list_set *lists)
{
    static atomic_uint made;
    plan->epoch = 1 + made++ % PLAN_EPOCHS;
    plan->all = plan->verdict_bits = bits_below(settings->rule_count);
    plan->splitting = program->shape.flow_request.split_rules;
    plan->naming = program->shape.flow_request.name_rules;
    plan->lists = lists;
    plan->has_scopes = settings->flow_key;
    plan->dedup_ns = settings->dedup_ns;
    for (unsigned i = 0; i < settings->rule_count; i++) {
        const struct rule_settings *rule = &settings->rules[i];
        plan->stateful |= (uint64_t)rule_has_flows(rule) << i;
        plan->following |= (uint64_t)(rule->flow || rule_shadows_flows(rule)) << i;
        plan->shadowing |= (uint64_t)rule_shadows_flows(rule) << i;
        plan->excepted |= rule->except;
        plan->excepting_histories |= (uint64_t)(rule->except && rule->history_ns) << i;
        for (uint64_t others = rule->except; others;)
            plan->rules[take_lowest_bit(&others)].excepted_by |= UINT64_C(1) << i;
        plan->cutting |= (uint64_t)(rule->cutoff_bytes != 0) << i;
        plan->cutting_encrypted |= (uint64_t)rule->cutoff_encrypted << i;
        plan->balances |= rule->reached[SINK_GROUP] != 0;
        plan->replaying |= (uint64_t)(rule->history_ns != 0) << i;
        plan->with_kernel |= (uint64_t)(rule->kernel != NULL) << i;
        plan->telling |= (uint64_t)(rule->kernel || rule->event) << i;
        plan->history_ns = MAX(plan->history_ns, rule->history_ns);
        plan->rules[i].cutoff_bytes = rule->cutoff_bytes;
        plan->rules[i].history_ns = rule->history_ns;
        plan_reach(plan, settings, i);
        if (rule->flow && rule->reached[SINK_PORT] && !rule->history_ns)
            log_warning("rule \"%s\" forwards flows only from their match on, so an IDS will miss "
                        "the handshake and may ignore them; give it a history",
                        rule->name);
    }
    for (uint64_t rules = plan->stateful; rules;)
        plan->excepting_flows |= plan->rules[take_lowest_bit(&rules)].excepted_by;
    plan->timeouts = plan_timeouts(settings->flow_timeout_ns, plan->history_ns);
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++)
        plan_kernel(plan, settings, program, kernel);
    for (const struct list_use *use = lists->uses; use < lists->uses + lists->count; use++) {
        const struct table *table = use->list->table.data;
        if (use->list->kind != LIST_STRINGS || !(use->rules & plan->splitting))
            continue;
        plan->string_lists[plan->string_table_count] = use->list;
        plan->string_tables[plan->string_table_count++] = table;
        plan->longest_string = MAX(plan->longest_string, table->prefixes.longest);
    }
}

uint8_t flow_plan_pack_barred(const struct flow_plan *plan, uint64_t rules)
{
    unsigned packed = 0;
    for (rules &= plan->excepting_histories; rules;)
        packed |= 1u << __builtin_popcountll(plan->excepting_histories &
                                             bits_below(take_lowest_bit(&rules)));
    return (uint8_t)packed;
}

uint32_t flow_rule_ids_of(const struct flow_rule *rule, uint32_t send_to)
{
    uint32_t ids = 0;
    for (uint64_t bits = send_to & rule->granted; bits;)
        ids |= 1u << rule->sink_ids[take_lowest_bit(&bits)];
    return ids;
}

uint32_t flow_rule_send_to(const struct flow_rule *rule, uint32_t ids)
{
    uint32_t send_to = 0;
    for (unsigned bit = 0; rule->granted >> bit & 1; bit++)
        send_to |= (ids >> rule->sink_ids[bit] & 1) << bit;
    return send_to;
}
