#include "ruleset/ruleset.h"

#include <stdlib.h>

#include "base/clock.h"
#include "block/link.h"
#include "ruleset/probe.h"

static bool can_reach(const struct settings *settings, const struct interface *interface,
                      struct sink_ref sink_ref)
{
    bool can = false;
    for (const struct rule_settings *rule = settings->rules;
         rule < settings->rules + settings->rule_count; rule++)
        can |= rule_sends_to(rule, sink_ref) &&
               (settings->input || rule_listens(rule, interface->link_number));
    return can;
}

/* What rules can send to the sink. Fails if it cannot take all of that. */
static int find_supply(const struct settings *settings, const struct inputs *inputs,
                       struct sink_ref sink_ref, struct supply *supply, struct error *error)
{
    const struct interfaces *interfaces = inputs->interfaces;
    const char *name = settings_sink_name(settings, sink_ref);
    bool is_first = true;
    *supply = (struct supply){interfaces, .link = interfaces->items[0].link};
    for (unsigned i = 0; i < interfaces_count(interfaces); i++) {
        const struct link *link = &interfaces->items[i].link;
        if (!can_reach(settings, &interfaces->items[i], sink_ref))
            continue;
        const char *deed = sink_ref.kind == SINK_PORT                 ? "forward to"
                           : settings->captures[sink_ref.index].strip ? "strip the packets of"
                                                                      : NULL;
        if (deed && link->type != LINK_TYPE_ETHERNET)
            return fail_usage(error, "cannot %s %s: the link type of %s is %s, not Ethernet", deed,
                              name, inputs->list[interfaces->live ? i : 0].name, link_name(link));
        supply->link = is_first ? *link : supply->link;
        supply->link.snaplen = MAX(supply->link.snaplen, link->snaplen);
        supply->ports |= interfaces->live ? 1u << i : 0;
        is_first = false;
        if (sink_ref.kind == SINK_CAPTURE &&
            settings->captures[sink_ref.index].format == FORMAT_PCAP &&
            link_check_same(&supply->link, link, name, error))
            return -1;
    }
    return 0;
}

/* Returns their number. */
static int check_sinks(const struct settings *settings, const struct inputs *inputs,
                       struct sink_ref sink_refs[MAX_SINKS], struct error *error)
{
    int count = settings_list_sinks(settings, sink_refs, error);
    for (int i = 0; i < count; i++)
        if (find_supply(settings, inputs, sink_refs[i], &(struct supply){0}, error))
            return -1;
    return count;
}

static void lay_group(struct policy *policy, const struct settings *settings, unsigned index,
                      const struct sink_ref sink_refs[])
{
    policy->group_sinks |= 1u << policy_flip_group(index);
    for (unsigned i = 0; i < policy->named_count; i++)
        if (settings->groups[index].members[sink_refs[i].kind] >> sink_refs[i].index & 1)
            group_add(&policy->groups[index], settings_sink_name(settings, sink_refs[i]), i);
}

static void lay_route(struct policy *policy, const struct settings *settings, unsigned number,
                      const struct sink_ref sink_refs[])
{
    const struct rule_settings *rule = &settings->rules[number];
    struct route *route = &policy->routes[number];
    route->kernel = NO_KERNEL;
    route->event = rule->event;
    for (unsigned bit = 0; bit < rule->to_count; bit++) {
        if (rule->to[bit].kind == SINK_GROUP)
            policy_add_route(policy, number, policy_flip_group(rule->to[bit].index));
        for (unsigned i = 0; i < policy->named_count; i++)
            if (sink_ref_equals(sink_refs[i], rule->to[bit]))
                policy_add_route(policy, number, i);
    }
    policy->plain_rules |= (uint64_t)(!rule->kernel && !rule->event) << number;
}

/* One that changes packets may be there to hide something. */
static void route_kernel(struct ruleset *ruleset, const struct settings *settings, unsigned kernel)
{
    const struct pass *pass = program_kernel(ruleset->program, kernel);
    const struct rule_settings *rule = &settings->rules[pass->owner];
    struct route *route = &ruleset->policy.routes[pass->owner];
    bool keeps = rule->on_fault ? rule->on_fault == FAULT_ACTION_KEEP
                                : rule->readonly && !(pass->effects & KERNEL_EDITS);
    route->kernel = (int)kernel;
    route->kernel_bit = pass->rule;
    ruleset->policy.kernel_rules[kernel] = (uint8_t)pass->owner;
    for (uint64_t sinks = keeps ? route->sinks : 0; sinks;) {
        uint32_t bit = 1u << take_lowest_bit(&sinks);
        if (!(policy_all_members(&ruleset->policy, bit) >> settings->capture_count))
            route->unjudged_sinks |= bit;
    }
}

static void plan_flows(struct ruleset *ruleset, const struct settings *settings)
{
    ruleset->program->shape.flow_request.seed = flow_seed();
    ruleset->program->shape.flow_request.kinds =
        list_set_kinds(&ruleset->lists, ruleset->program->shape.flow_request.name_rules);
    flow_plan_make(&ruleset->policy.flows, settings, ruleset->program, &ruleset->lists);
    for (unsigned i = 0; i < settings->rule_count; i++) {
        for (uint64_t sinks = ruleset->policy.routes[i].reached; sinks;) {
            uint64_t *delay_ns = &ruleset->policy.delays_ns[take_lowest_bit(&sinks)];
            *delay_ns = MAX(*delay_ns, settings->rules[i].history_ns);
        }
    }
}

static bool strips_any(const struct settings *settings)
{
    bool strips = false;
    for (unsigned i = 0; i < settings->capture_count; i++)
        strips |= settings->captures[i].strip;
    for (unsigned i = 0; i < settings->port_count; i++)
        strips |= settings->ports[i].strip;
    return strips;
}

static int generate(struct ruleset *ruleset, const struct settings *settings,
                    struct program_input links[], unsigned link_count, struct error *error)
{
    struct program *first = ruleset->program =
        program_generate(settings->rules, settings->rule_count, links, link_count, error);
    if (!first)
        return -1;
    first->flow_key = settings->flow_key;
    first->wants = (settings->dedup_ns ? FLOW_REQUEST_DIGESTS : 0) |
                   (strips_any(settings) ? FLOW_REQUEST_INNER_FRAMES : 0);
    first->tunnel_ports = settings->tunnel_ports;
    tunnel_ports_use(&settings->tunnel_ports);
    int own_bits = probe_kernels(first, settings, &ruleset->refusal);
    ruleset->is_refused = own_bits < 0;
    if (own_bits < 0 || (!own_bits && !first->flow_key && !first->wants))
        return 0;
    for (unsigned i = 0; i < link_count; i++)
        links[i].is_known = true;
    ruleset->program =
        program_extend(first, settings->rules, settings->rule_count, links, link_count, error);
    free(first);
    return ruleset->program ? 0 : -1;
}

struct ruleset *ruleset_new(const struct settings *settings, const struct inputs *inputs,
                            struct error *error)
{
    struct sink_ref sink_refs[MAX_SINKS];
    int sink_count = check_sinks(settings, inputs, sink_refs, error);
    if (sink_count < 0)
        return NULL;
    for (unsigned i = 0; i < settings->capture_count; i++)
        if (settings_protect_inputs(settings, settings->captures[i].path, error))
            return NULL;

    struct program_input links[MAX_PROGRAM_INPUTS];
    unsigned link_count = inputs_list_links(inputs, links);
    struct ruleset *ruleset = allocate(sizeof *ruleset);
    ruleset->policy.number = ruleset->users = 1;
    ruleset->link_count = link_count;
    if (generate(ruleset, settings, links, link_count, error) ||
        list_set_load(&ruleset->lists, settings, error) ||
        buffer_set_load(&ruleset->buffers, settings, error)) {
        ruleset_release(ruleset);
        return NULL;
    }
    ruleset->policy.shape = &ruleset->program->shape;
    ruleset->program->debugging = settings->debugging;
    ruleset->timeout_ns = settings->filter_timeout_ns;
    ruleset->policy.event_interval_ns = SECOND / settings->event_rate;
    ruleset->policy.rule_count = settings->rule_count;
    ruleset->policy.named_count = (unsigned)sink_count;
    ruleset->policy.capture_count = settings->capture_count;
    for (unsigned i = 0; i < settings->group_count; i++)
        lay_group(&ruleset->policy, settings, i, sink_refs);
    for (unsigned i = 0; i < settings->rule_count; i++)
        lay_route(&ruleset->policy, settings, i, sink_refs);
    for (unsigned kernel = 0; kernel < ruleset->program->shape.kernel_count; kernel++)
        route_kernel(ruleset, settings, kernel);
    plan_flows(ruleset, settings);
    return ruleset;
}

struct ruleset *ruleset_extend(const struct ruleset *previous, const struct settings *settings,
                               const struct inputs *inputs, struct error *error)
{
    struct sink_ref sink_refs[MAX_SINKS];
    if (check_sinks(settings, inputs, sink_refs, error) < 0)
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
    ruleset->policy.shape = &program->shape;
    program->shape.flow_request = base->program->shape.flow_request;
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
        list_set_warn_of_fallbacks(&ruleset->lists);
    int result =
        compiler_build(ruleset->program, machine, build, includes ? includes : &unwanted, error);
    paths_clear(&unwanted);
    if (result == 0 && !ruleset->is_refused && !ruleset->base)
        probe_warn(ruleset->program);
    if (result || !ruleset->is_refused)
        return result;
    *error = ruleset->refusal;
    error->status = STATUS_USAGE;
    return -1;
}

static struct sink_entry *open_sink(const struct settings *settings, const struct inputs *inputs,
                                    struct sink_registry *sink_registry, struct sink_ref sink_ref,
                                    const struct supply *supply, struct error *error)
{
    if (sink_ref.kind == SINK_CAPTURE)
        return sink_registry_capture(sink_registry, &settings->captures[sink_ref.index], supply,
                                     error);
    struct port *port = inputs->ports[sink_ref.index];
    return port_open_transmit(port, error)
               ? NULL
               : sink_registry_port(sink_registry, port->settings->name, &port->sink);
}

/* Whether no earlier rules have sent a packet to a capture of this name, or still can. */
static bool is_unused(const struct sink_entry *entry)
{
    const struct account *account = entry->account;
    return entry->users == 1 && account->users == 1 && !account->closed.sent &&
           !sink_counts_lost(account->closed);
}

int ruleset_connect(struct ruleset *ruleset, const struct settings *settings,
                    const struct inputs *inputs, struct sink_registry *sink_registry,
                    struct error *error)
{
    struct sink_ref sink_refs[MAX_SINKS + MAX_PORTS];
    unsigned count = (unsigned)settings_list_sinks(settings, sink_refs, error);
    for (unsigned i = 0; i < settings->port_count; i++)
        if (inputs->ports[i] && inputs->ports[i]->transmits &&
            !settings_port_transmits(settings, i))
            sink_refs[count++] = (struct sink_ref){SINK_PORT, i};
    /* A failure should leave the files as they were. So what has no effect on them comes first,
     * then new files, and last those that take an earlier one's name. */
    enum opening rounds[MAX_SINKS + MAX_PORTS] = {OPENING_KEEPS};
    struct supply supplies[MAX_SINKS + MAX_PORTS];
    for (unsigned i = 0; i < settings->capture_count; i++)
        if (find_supply(settings, inputs, sink_refs[i], &supplies[i], error) ||
            (rounds[i] = sink_registry_probe(sink_registry, &settings->captures[i], &supplies[i],
                                             error)) == OPENING_FAILS)
            return -1;
    ruleset->policy.sink_count = count;
    for (int round = OPENING_KEEPS; round < OPENING_COUNT; round++)
        for (unsigned i = 0; i < count; i++)
            if (rounds[i] == round &&
                !(ruleset->entries[i] = open_sink(settings, inputs, sink_registry, sink_refs[i],
                                                  &supplies[i], error)))
                return -1;
    for (unsigned i = 0; i < count; i++)
        ruleset->policy.sinks[i] = ruleset->entries[i]->sink;
    for (unsigned i = 0; i < settings->capture_count; i++)
        ruleset->policy.unused_captures |= (uint32_t)is_unused(ruleset->entries[i]) << i;
    for (unsigned i = settings->capture_count; i < ruleset->policy.named_count; i++)
        inputs->ports[sink_refs[i].index]->forwarded_to = true;
    for (unsigned i = 0; i < settings->group_count; i++)
        ruleset->group_accounts[i] = sink_registry_group(sink_registry, settings->groups[i].name);
    for (unsigned i = 0; i < settings->rule_count; i++) {
        ruleset->accounts[i] = sink_registry_rule(sink_registry, settings->rules[i].name);
        ruleset->policy.routes[i].counters = &ruleset->accounts[i]->counters;
        ruleset->policy.rule_names[i] = ruleset->accounts[i]->name;
    }
    return 0;
}

static const struct account *sink_at(const struct ruleset *ruleset, unsigned rule, unsigned bit)
{
    const struct route *route = &ruleset->policy.routes[rule];
    unsigned sink = route->sink_of_bit[bit];
    return !(route->granted >> bit & 1) ? NULL
           : ruleset->policy.group_sinks >> sink & 1
               ? ruleset->group_accounts[policy_flip_group(sink)]
               : ruleset->entries[sink]->account;
}

static void give_id(struct flow_rule *rule, uint64_t *bits, unsigned bit, unsigned id)
{
    if (!(*bits >> bit & 1) || rule->sinks >> id & 1)
        return;
    rule->sink_ids[bit] = (uint8_t)id;
    rule->sinks |= 1u << id;
    *bits &= ~(UINT64_C(1) << bit);
}

/* A sink keeps the flows that it had under the same name. A new name takes over those of one
 * that it has replaced in `to`. `previous` is NULL if the rule is new. */
static void adopt_sinks(struct ruleset *ruleset, unsigned number, const struct ruleset *previous,
                        unsigned earlier)
{
    struct flow_rule *rule = &ruleset->policy.flows.rules[number];
    const struct flow_rule *before = previous ? &previous->policy.flows.rules[earlier] : NULL;
    unsigned count = before ? (unsigned)__builtin_popcount(before->sinks) : 0;
    uint64_t bits = ruleset->policy.routes[number].granted;
    for (unsigned bit = 0; bit < MAX_SINKS; bit++)
        for (unsigned old = 0; old < count; old++)
            if (sink_at(previous, earlier, old) == sink_at(ruleset, number, bit))
                give_id(rule, &bits, bit, before->sink_ids[old]);
    for (unsigned bit = 0; bit < count; bit++)
        give_id(rule, &bits, bit, before->sink_ids[bit]);
    for (uint32_t spared = before ? before->sinks : 0; bits; spared = 0)
        for (unsigned i = 0; i < MAX_SINKS * 32; i++)
            if (!(spared >> i % 32 & 1))
                give_id(rule, &bits, i / 32, i % 32);
}

void ruleset_adopt_flows(struct ruleset *ruleset, const struct ruleset *previous)
{
    struct flow_plan *plan = &ruleset->policy.flows;
    plan->newest_id = previous ? previous->policy.flows.newest_id : 0;
    for (uint64_t rules = plan->stateful; rules;) {
        unsigned number = take_lowest_bit(&rules);
        struct flow_rule *rule = &plan->rules[number];
        struct account *account = ruleset->accounts[number];
        unsigned earlier = 0;
        while (previous && earlier < previous->policy.rule_count &&
               previous->accounts[earlier] != account)
            earlier++;
        if (previous && earlier < previous->policy.rule_count)
            rule->id = previous->policy.flows.rules[earlier].id;
        adopt_sinks(ruleset, number, rule->id ? previous : NULL, earlier);
        rule->id = rule->id ? rule->id : ++plan->newest_id;
        rule->matches = &account->counters.counts[RULE_PACKETS];
        rule->cut_off = &account->counters.counts[RULE_CUT_OFF];
    }
}

static void disconnect(struct ruleset *ruleset)
{
    for (unsigned i = 0; i < ruleset->policy.sink_count; i++)
        if (ruleset->entries[i])
            ruleset->entries[i]->users--;
    for (unsigned i = 0; i < ruleset->policy.rule_count; i++)
        if (ruleset->accounts[i])
            ruleset->accounts[i]->users--;
    for (unsigned i = 0; i < MAX_GROUPS; i++)
        if (ruleset->group_accounts[i])
            ruleset->group_accounts[i]->users--;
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
