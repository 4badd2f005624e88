#include "flow/plan.h"

#include <stdlib.h>

#include "base/log.h"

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

static bool shares_a_capture(const struct rule_settings *one, const struct rule_settings *other)
{
    bool shares = false;
    for (unsigned i = 0; i < one->to_count; i++)
        shares |= !one->to[i].is_port && rule_sends_to(other, one->to[i]);
    return shares;
}

static void plan_ports(struct flow_plan *plan, const struct settings *settings, unsigned number)
{
    const struct rule_settings *rule = &settings->rules[number];
    bool is_delayed = false;
    for (unsigned i = 0; i < settings->rule_count; i++)
        is_delayed |= settings->rules[i].history_ns && shares_a_capture(rule, &settings->rules[i]);
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        bool listens = settings->input || rule_listens(rule, port);
        plan->listening[port] |= (uint64_t)listens << number;
        plan->held_ports |= (uint32_t)(listens && is_delayed) << port;
    }
}

void flow_plan_make(struct flow_plan *plan, const struct settings *settings,
                    const struct program *program, const struct list_set *lists)
{
    plan->all = bits_below(settings->rule_count);
    plan->splitting = program->shape.marking.split_rules;
    plan->timeout_ns = settings->flow_timeout_ns;
    plan->lists = lists;
    for (unsigned i = 0; i < settings->rule_count; i++) {
        const struct rule_settings *rule = &settings->rules[i];
        plan->claiming |= (uint64_t)rule_has_flows(rule) << i;
        plan->following |= (uint64_t)rule->flow << i;
        plan->cutting |= (uint64_t)(rule->cutoff_bytes != 0) << i;
        plan->recalling |= (uint64_t)(rule->history_ns != 0) << i;
        plan->with_kernel |= (uint64_t)(rule->kernel != NULL) << i;
        plan->telling |= (uint64_t)(rule->kernel || rule->event) << i;
        plan->history_ns = MAX(plan->history_ns, rule->history_ns);
        plan->rules[i].cutoff_bytes = rule->cutoff_bytes;
        plan->rules[i].history_ns = rule->history_ns;
        plan_ports(plan, settings, i);
        if (rule->history_ns > settings->flow_timeout_ns)
            log_warning(
                "the history is longer than the flow timeout, and ends at any pause of that "
                "length");
        if (rule->flow && rule->kernel && !rule->readonly)
            log_warning("%s is not read-only, but the packets that are kept only for their flow "
                        "go out without its changes",
                        rule->kernel);
    }
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++)
        plan->rules[program_kernel(program, kernel)->rule].kernel = kernel;
    for (const struct list_use *use = lists->uses; use < lists->uses + lists->count; use++) {
        const struct table *table = use->list->table.data;
        if (use->list->kind != LIST_STRINGS || !(use->rules & plan->splitting))
            continue;
        plan->string_tables[plan->string_table_count++] = table;
        plan->longest_string = MAX(plan->longest_string, table->openings.longest);
    }
}
