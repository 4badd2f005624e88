#include "flow/rule_state.h"

#include "flow/orphans.h"

struct visitor {
    const struct block_view *view;
    struct pick *pick;
    uint64_t rules;
    uint64_t met;
    uint64_t seen; /* rules that have a rule state */
    uint32_t state;
};

uint64_t rule_states_met(const struct block_view *view, uint32_t index, uint64_t verdict_rules)
{
    uint64_t met = verdict_rules & view->plan->stateful;
    for (uint64_t rules = met & view->plan->with_kernel; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        if (!view_ask_kernel(view, index, verdict_rules, rule, NULL))
            met &= ~(UINT64_C(1) << rule);
    }
    return met;
}

static void begin_following(struct visitor *visitor, struct rule_state *rule_state, unsigned rule)
{
    const struct block_view *view = visitor->view;
    struct pick *pick = visitor->pick;
    rule_state->follows = true;
    rule_state->sinks = UINT32_MAX;
    if (view->plan->choosing >> rule & 1) {
        uint32_t send_to = orphans_send_to(pick_adopted(pick), view->plan, rule);
        rule_state->sinks = flow_rule_ids_of(
            &view->plan->rules[rule],
            send_to ? send_to : view_ask_kernel(view, pick->index, pick->rules, rule, NULL));
    }
    pick->begun |= UINT64_C(1) << rule;
}

/* An earlier one met the rule, was followed, or is in the history that the rule is about to get. */
static bool has_had_copy(const struct block_view *view, const struct pick *pick, unsigned rule,
                         bool is_followed)
{
    const struct earlier *earlier = view_earlier(view, pick->index);
    uint64_t history_ns = view->plan->rules[rule].history_ns;
    if (!is_followed)
        return earlier->met >> rule & 1;
    return (earlier->heard >> rule & 1) &&
           (!(pick->begun >> rule & 1) || (history_ns && earlier->age_ns <= history_ns));
}

static void serve(struct visitor *visitor, struct rule_state *rule_state, unsigned rule)
{
    const struct block_view *view = visitor->view;
    const struct flow_plan *plan = view->plan;
    struct pick *pick = visitor->pick;
    uint64_t bit = UINT64_C(1) << rule;
    uint64_t cutoff_bytes = plan->rules[rule].cutoff_bytes;
    visitor->seen |= bit;
    /* A reload may have taken away all that it was followed to. */
    if (rule_state->follows && (plan->choosing & bit))
        rule_state->follows = !!(rule_state->sinks & plan->rules[rule].sinks);
    /* The flow that orphans have for now is that of all datagrams between two hosts. */
    if ((visitor->met & plan->following & bit) && !rule_state->follows && !pick_orphan(pick))
        begin_following(visitor, rule_state, rule);
    uint64_t followed =
        rule_state->follows ? plan->following & plan->listening[view->port] & bit : 0;
    if (!followed && !(visitor->met & bit))
        return;
    if (followed & plan->choosing) {
        uint32_t *sinks = pick_sinks(pick, plan, rule);
        *sinks = rule_state->sinks | (pick->followed & bit ? *sinks : 0);
    }
    bool is_cut = (cutoff_bytes && rule_state->bytes >= cutoff_bytes) ||
                  (pick->is_encrypted && (plan->cutting_encrypted & bit));
    bool is_repeated = view->earlier && has_had_copy(view, pick, rule, followed);
    if (is_cut || is_repeated) {
        pick->cut |= is_cut ? bit : 0;
        pick->repeated |= is_repeated ? bit : 0;
        return;
    }
    if (!(plan->editing & bit) || view_ask_kernel(view, pick->index, pick->rules, rule, NULL))
        rule_state->bytes += view->infos[pick->index].wire_length;
    if (pick->fragment)
        rule_state->bytes += orphans_wire_bytes(pick->fragment->adopted);
    pick->followed |= followed;
}

void rule_states_recount(struct flow *flow)
{
    flow->rule_state.bytes *= flow->rule_state.follows;
    for (struct extension *extension = flow_extension(flow, EXTENSION_RULE_STATE); extension;
         extension = extension->next) {
        struct rule_state *rule_state = (struct rule_state *)extension->data;
        if (extension->kind == EXTENSION_RULE_STATE)
            rule_state->bytes *= rule_state->follows;
    }
}

/* Returns whether the rule state still stands. Around a reload, a packet that the old rules judged
 * may meet a rule state of the new ones. */
static bool visit(struct visitor *visitor, struct rule_state *rule_state)
{
    const struct flow_plan *plan = visitor->view->plan;
    bool stands = rule_state->id > plan->newest_id;
    for (uint64_t rules = plan->stateful; rules && !stands;) {
        unsigned rule = take_lowest_bit(&rules);
        if ((stands = plan->rules[rule].id == rule_state->id) && visitor->rules >> rule & 1)
            serve(visitor, rule_state, rule);
    }
    if (stands)
        visitor->state |= FLOW_HAS_RULE_STATE | (rule_state->follows ? FLOW_FOLLOWED : 0);
    return stands;
}

/* NULL if there is no room. */
static struct rule_state *add(struct flow_table *table, struct flow *flow, uint32_t id)
{
    struct rule_state *rule_state = &flow->rule_state;
    if (rule_state->id) {
        struct extension *extension =
            flow_add_extension(table, flow, EXTENSION_RULE_STATE, sizeof *rule_state);
        rule_state = extension ? (struct rule_state *)extension->data : NULL;
    }
    if (rule_state)
        *rule_state = (struct rule_state){.id = id};
    return rule_state;
}

void rule_states_apply(struct flow_table *table, struct flow *flow, const struct block_view *view,
                       uint64_t rules, uint64_t met, struct pick *pick)
{
    struct visitor visitor = {view, pick, rules, met & rules, 0, 0};
    if (!visit(&visitor, &flow->rule_state))
        flow->rule_state.id = 0;
    for (struct extension *extension = flow_extension(flow, EXTENSION_RULE_STATE), *next; extension;
         extension = next) {
        next = extension->next;
        if (extension->kind == EXTENSION_RULE_STATE &&
            !visit(&visitor, (struct rule_state *)extension->data))
            flow_drop_extension(table, flow, extension);
    }
    for (uint64_t fresh = visitor.met & ~visitor.seen; fresh;) {
        struct rule_state *added = add(table, flow, view->plan->rules[take_lowest_bit(&fresh)].id);
        if (added)
            visit(&visitor, added);
    }
    flow->state = (flow->state & ~(FLOW_HAS_RULE_STATE | FLOW_FOLLOWED)) | visitor.state;
}

static struct rule_state *find_or_add(struct flow_table *table, struct flow *flow, uint32_t id)
{
    if (flow->rule_state.id == id)
        return &flow->rule_state;
    struct extension *extension = flow_extension(flow, EXTENSION_RULE_STATE);
    while (extension && (extension->kind != EXTENSION_RULE_STATE ||
                         ((struct rule_state *)extension->data)->id != id))
        extension = extension->next;
    return extension ? (struct rule_state *)extension->data : add(table, flow, id);
}

bool rule_states_follow(struct flow_table *table, struct flow *flow, uint32_t id)
{
    struct rule_state *rule_state = find_or_add(table, flow, id);
    if (!rule_state || rule_state->follows)
        return false;
    rule_state->follows = true;
    rule_state->sinks = UINT32_MAX;
    flow->state |= FLOW_HAS_RULE_STATE | FLOW_FOLLOWED | FLOW_REPEATED | FLOW_TOUCHED;
    return true;
}

struct plain_cut rule_states_plain_cut(const struct block_view *view, struct rule_state rule_state)
{
    const struct flow_plan *plan = view->plan;
    for (uint64_t rules = plan->cutting; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        uint64_t bit = UINT64_C(1) << rule;
        /* Whether a kernel's flow is still followed is for `serve` to say. */
        if (plan->rules[rule].id != rule_state.id || (plan->choosing & bit))
            continue;
        uint64_t followed =
            rule_state.follows ? plan->following & plan->listening[view->port] & bit : 0;
        rule_state.bytes = plan->rules[rule].cutoff_bytes;
        return (struct plain_cut){rule_state, rule,
                                  bit & ~plan->telling & (followed | ~plan->following), followed};
    }
    return (struct plain_cut){.rule_state = rule_state};
}
