#include "pipeline/ruleset.h"

#include <stdlib.h>

#include "base/clock.h"
#include "block/link.h"

static bool can_reach(const struct settings *settings, const struct interface *interface,
                      struct target target)
{
    bool can = false;
    for (const struct rule_settings *rule = settings->rules;
         rule < settings->rules + settings->rule_count; rule++)
        can |= rule_sends_to(rule, target) &&
               (settings->input || rule_listens(rule, interface->link_number));
    return can;
}

/* What rules can send to the target. Fails if it cannot take all of that. */
static int find_supply(const struct settings *settings, const struct inputs *inputs,
                       struct target target, struct supply *supply, struct error *error)
{
    const struct interfaces *interfaces = inputs->interfaces;
    const char *name = settings_target_name(settings, target);
    bool is_first = true;
    *supply = (struct supply){interfaces, .link = interfaces->items[0].link};
    for (unsigned i = 0; i < interfaces_count(interfaces); i++) {
        const struct link *link = &interfaces->items[i].link;
        if (!can_reach(settings, &interfaces->items[i], target))
            continue;
        if (target.is_port && link->type != LINK_TYPE_ETHERNET)
            return fail_usage(error,
                              "cannot forward to %s: the link type of %s is %s, not Ethernet", name,
                              inputs->list[interfaces->live ? i : 0].name, link_name(link));
        supply->link = is_first ? *link : supply->link;
        supply->link.snaplen = MAX(supply->link.snaplen, link->snaplen);
        supply->ports |= interfaces->live ? 1u << i : 0;
        is_first = false;
        if (!target.is_port && settings->captures[target.index].format == FORMAT_PCAP &&
            link_check_same(&supply->link, link, name, error))
            return -1;
    }
    return 0;
}

/* Returns their number. */
static int check_targets(const struct settings *settings, const struct inputs *inputs,
                         struct target targets[MAX_DESTINATIONS], struct error *error)
{
    int count = settings_list_targets(settings, targets, error);
    for (int i = 0; i < count; i++)
        if (find_supply(settings, inputs, targets[i], &(struct supply){0}, error))
            return -1;
    return count;
}

void route_add(struct route *route, unsigned outlet)
{
    route->outlet_of_bit[__builtin_popcount(route->granted)] = (uint8_t)outlet;
    route->granted = route->granted << 1 | 1;
    route->outlets |= 1u << outlet;
}

static void lay_route(struct route *route, const struct settings *settings,
                      const struct rule_settings *rule, const struct target targets[],
                      unsigned target_count)
{
    route->kernel = NO_KERNEL;
    route->event = rule->event;
    for (unsigned bit = 0; bit < rule->to_count; bit++)
        for (unsigned i = 0; i < target_count; i++)
            if (target_equals(targets[i], rule->to[bit]))
                route_add(route, i);
    route->captures = route->outlets & (uint32_t)bits_below(settings->capture_count);
    route->unjudged_outlets = rule->keep_unjudged ? route->captures : 0;
}

static void plan_flows(struct ruleset *ruleset, const struct settings *settings)
{
    ruleset->program->shape.marking.seed = flow_seed();
    flow_plan_make(&ruleset->flows, settings, ruleset->program, &ruleset->lists);
    for (unsigned i = 0; i < settings->rule_count; i++) {
        for (uint64_t captures = ruleset->routes[i].captures; captures;) {
            uint64_t *delay_ns = &ruleset->delays_ns[take_lowest_bit(&captures)];
            *delay_ns = MAX(*delay_ns, settings->rules[i].history_ns);
        }
    }
}

struct ruleset *ruleset_new(const struct settings *settings, const struct inputs *inputs,
                            struct error *error)
{
    struct target targets[MAX_DESTINATIONS];
    int target_count = check_targets(settings, inputs, targets, error);
    if (target_count < 0)
        return NULL;
    for (unsigned i = 0; i < settings->capture_count; i++)
        if (settings_protect_inputs(settings, settings->captures[i].path, error))
            return NULL;

    struct program_input links[MAX_PROGRAM_INPUTS];
    unsigned link_count = inputs_list_links(inputs, links);
    struct program *program =
        program_generate(settings->rules, settings->rule_count, links, link_count, error);
    if (!program)
        return NULL;

    struct ruleset *ruleset = allocate(sizeof *ruleset);
    ruleset->number = ruleset->users = 1;
    ruleset->program = program;
    ruleset->link_count = link_count;
    program->debugging = settings->debugging;
    if (list_set_load(&ruleset->lists, settings, error) ||
        buffer_set_load(&ruleset->buffers, settings, error)) {
        ruleset_release(ruleset);
        return NULL;
    }
    ruleset->timeout_ns = settings->filter_timeout_ns;
    ruleset->event_interval_ns = SECOND / settings->event_rate;
    ruleset->rule_count = settings->rule_count;
    ruleset->named_count = (unsigned)target_count;
    for (unsigned i = 0; i < settings->rule_count; i++)
        lay_route(&ruleset->routes[i], settings, &settings->rules[i], targets,
                  ruleset->named_count);
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++)
        ruleset->routes[program_kernel(program, kernel)->rule].kernel = (int)kernel;
    plan_flows(ruleset, settings);
    return ruleset;
}

struct ruleset *ruleset_extend(const struct ruleset *previous, const struct settings *settings,
                               const struct inputs *inputs, struct error *error)
{
    struct target targets[MAX_DESTINATIONS];
    if (check_targets(settings, inputs, targets, error) < 0)
        return NULL;
    struct ruleset *base = previous->base ? previous->base : (struct ruleset *)previous;
    struct program_input links[MAX_PROGRAM_INPUTS];
    unsigned link_count = inputs_list_links(inputs, links);
    for (unsigned i = 0; i < previous->link_count; i++)
        links[i].is_known = true;
    struct program *program = program_extend(base->program, settings->rules, settings->rule_count,
                                             links, link_count, error);
    if (!program)
        return NULL;
    struct ruleset *ruleset = allocate(sizeof *ruleset);
    *ruleset = *previous;
    ruleset->users = 1;
    ruleset->base = base;
    ruleset->program = program;
    program->shape.marking = base->program->shape.marking;
    ruleset->link_count = link_count;
    ruleset->build = (struct build){0};
    base->users++;
    return ruleset;
}

int ruleset_build(struct ruleset *ruleset, struct machine machine, struct paths *includes,
                  struct error *error)
{
    struct build *build = &ruleset->build;
    if (build->bytes.data && build->machine.backend == machine.backend &&
        build->machine.architecture == machine.architecture)
        return 0;
    struct paths unwanted = {0};
    if (machine.backend != BACKEND_CPU && !ruleset->base)
        list_set_warn_of_slow(&ruleset->lists);
    int result =
        compiler_build(ruleset->program, machine, build, includes ? includes : &unwanted, error);
    paths_clear(&unwanted);
    return result;
}

static struct outlet *open_outlet(const struct settings *settings, const struct inputs *inputs,
                                  struct ledger *ledger, struct target target,
                                  const struct supply *supply, struct error *error)
{
    if (!target.is_port)
        return ledger_capture(ledger, &settings->captures[target.index], supply, error);
    struct port *port = inputs->ports[target.index];
    return port_open_transmit(port, error)
               ? NULL
               : ledger_port(ledger, port->settings->name, &port->destination);
}

int ruleset_connect(struct ruleset *ruleset, const struct settings *settings,
                    const struct inputs *inputs, struct ledger *ledger, struct error *error)
{
    struct target targets[MAX_DESTINATIONS + MAX_PORTS];
    unsigned count = (unsigned)settings_list_targets(settings, targets, error);
    for (unsigned i = 0; i < settings->port_count; i++)
        if (inputs->ports[i] && inputs->ports[i]->transmits &&
            !settings_port_transmits(settings, i))
            targets[count++] = (struct target){true, i};
    /* A failure should leave the files as they were. So what has no effect on them comes first,
     * then new files, and last those that take an earlier one's name. */
    enum opening rounds[MAX_DESTINATIONS + MAX_PORTS] = {OPENING_KEEPS};
    struct supply supplies[MAX_DESTINATIONS + MAX_PORTS];
    for (unsigned i = 0; i < settings->capture_count; i++)
        if (find_supply(settings, inputs, targets[i], &supplies[i], error) ||
            (rounds[i] = ledger_probe(ledger, &settings->captures[i], &supplies[i], error)) ==
                OPENING_FAILS)
            return -1;
    ruleset->outlet_count = count;
    for (int round = OPENING_KEEPS; round < OPENING_COUNT; round++)
        for (unsigned i = 0; i < count; i++)
            if (rounds[i] == round &&
                !(ruleset->outlets[i] =
                      open_outlet(settings, inputs, ledger, targets[i], &supplies[i], error)))
                return -1;
    for (unsigned i = settings->capture_count; i < ruleset->named_count; i++)
        inputs->ports[targets[i].index]->forwarded_to = true;
    for (unsigned i = 0; i < settings->rule_count; i++) {
        ruleset->routes[i].account = ledger_rule(ledger, settings->rules[i].name);
        ruleset->rule_names[i] = ruleset->routes[i].account->name;
    }
    return 0;
}

void ruleset_adopt_flows(struct ruleset *ruleset, const struct ruleset *previous)
{
    struct flow_plan *plan = &ruleset->flows;
    plan->newest_id = previous ? previous->flows.newest_id : 0;
    for (uint64_t rules = plan->claiming; rules;) {
        unsigned number = take_lowest_bit(&rules);
        struct flow_rule *rule = &plan->rules[number];
        struct account *account = ruleset->routes[number].account;
        for (unsigned i = 0; previous && i < previous->rule_count; i++)
            if (previous->routes[i].account == account)
                rule->id = previous->flows.rules[i].id;
        rule->id = rule->id ? rule->id : ++plan->newest_id;
        rule->matches = &account->tally.counts[RULE_PACKETS];
        rule->cut_off = &account->tally.counts[RULE_CUT_OFF];
    }
}

bool ruleset_has_outlet(const struct ruleset *ruleset, const struct outlet *outlet)
{
    bool found = false;
    for (unsigned i = 0; i < ruleset->outlet_count; i++)
        found |= ruleset->outlets[i] == outlet;
    return found;
}

static void disconnect(struct ruleset *ruleset)
{
    for (unsigned i = 0; i < ruleset->outlet_count; i++)
        if (ruleset->outlets[i])
            ruleset->outlets[i]->users--;
    for (unsigned i = 0; i < ruleset->rule_count; i++)
        if (ruleset->routes[i].account)
            ruleset->routes[i].account->users--;
    list_set_clear(&ruleset->lists);
    buffer_set_clear(&ruleset->buffers);
}

void ruleset_release(struct ruleset *ruleset)
{
    while (ruleset && --ruleset->users == 0) {
        struct ruleset *base = ruleset->base;
        if (!base)
            disconnect(ruleset);
        free(ruleset->build.bytes.data);
        free(ruleset->program);
        free(ruleset);
        ruleset = base;
    }
}
