#include "flow/claims.h"

struct claiming {
    const struct span *span;
    struct pick *pick;
    uint64_t met;
    uint64_t seen; /* rules that have a claim */
    uint32_t state;
};

uint64_t claims_met(const struct span *span, const struct item *item)
{
    uint64_t met = item->rules & span->plan->claiming;
    for (uint64_t rules = met & span->plan->with_kernel; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        if (!span_ask_kernel(span, item->index, item->rules, rule, NULL))
            met &= ~(UINT64_C(1) << rule);
    }
    return met;
}

static void begin_following(struct claiming *claiming, struct claim *claim, unsigned rule)
{
    const struct span *span = claiming->span;
    struct pick *pick = claiming->pick;
    claim->follows = true;
    claim->sinks =
        span->plan->choosing >> rule & 1
            ? flow_rule_ids_of(&span->plan->rules[rule],
                               span_ask_kernel(span, pick->index, pick->rules, rule, NULL))
            : UINT32_MAX;
    pick->begun |= UINT64_C(1) << rule;
}

static void serve(struct claiming *claiming, struct claim *claim, unsigned rule)
{
    const struct span *span = claiming->span;
    const struct flow_plan *plan = span->plan;
    struct pick *pick = claiming->pick;
    uint64_t bit = UINT64_C(1) << rule;
    uint64_t cutoff_bytes = plan->rules[rule].cutoff_bytes;
    claiming->seen |= bit;
    /* A reload may have taken away all that it was followed to. */
    if (claim->follows && (plan->choosing & bit))
        claim->follows = !!(claim->sinks & plan->rules[rule].sinks);
    if ((claiming->met & plan->following & bit) && !claim->follows)
        begin_following(claiming, claim, rule);
    uint64_t followed = claim->follows ? plan->following & plan->listening[span->port] & bit : 0;
    if (!followed && !(claiming->met & bit))
        return;
    if (followed & plan->choosing) {
        uint32_t *sinks = pick_sinks(pick, plan, rule);
        *sinks = claim->sinks | (pick->followed & bit ? *sinks : 0);
    }
    if (cutoff_bytes && claim->bytes >= cutoff_bytes) {
        pick->cut |= bit;
        return;
    }
    if (!(plan->editing & bit) || span_ask_kernel(span, pick->index, pick->rules, rule, NULL))
        claim->bytes += span->infos[pick->index].wire_length;
    pick->followed |= followed;
}

void claims_recount(struct flow *flow)
{
    flow->claim.bytes *= flow->claim.follows;
    for (struct piece *piece = flow_piece(flow, PIECE_CLAIM); piece; piece = piece->next) {
        struct claim *claim = (struct claim *)piece->data;
        if (piece->kind == PIECE_CLAIM)
            claim->bytes *= claim->follows;
    }
}

/* Returns whether the claim still stands. Around a reload, a packet that the old rules judged may
 * meet a claim of the new ones. */
static bool visit(struct claiming *claiming, struct claim *claim)
{
    const struct flow_plan *plan = claiming->span->plan;
    bool stands = claim->id > plan->newest_id;
    for (uint64_t rules = plan->claiming; rules && !stands;) {
        unsigned rule = take_lowest_bit(&rules);
        if ((stands = plan->rules[rule].id == claim->id))
            serve(claiming, claim, rule);
    }
    if (stands)
        claiming->state |= FLOW_CLAIMED | (claim->follows ? FLOW_FOLLOWED : 0);
    return stands;
}

void claims_apply(struct flow_table *table, struct flow *flow, const struct span *span,
                  uint64_t met, struct pick *pick)
{
    struct claiming claiming = {span, pick, met, 0, 0};
    if (!visit(&claiming, &flow->claim))
        flow->claim.id = 0;
    for (struct piece *piece = flow_piece(flow, PIECE_CLAIM), *next; piece; piece = next) {
        next = piece->next;
        if (piece->kind == PIECE_CLAIM && !visit(&claiming, (struct claim *)piece->data))
            flow_drop_piece(table, flow, piece);
    }
    for (uint64_t rules = met & ~claiming.seen; rules;) {
        struct claim claim = {.id = span->plan->rules[take_lowest_bit(&rules)].id};
        struct piece *piece;
        if (!flow->claim.id) {
            flow->claim = claim;
            visit(&claiming, &flow->claim);
        } else if ((piece = flow_add_piece(table, flow, PIECE_CLAIM, sizeof claim))) {
            visit(&claiming, memcpy(piece->data, &claim, sizeof claim));
        }
    }
    flow->state = (flow->state & ~(FLOW_CLAIMED | FLOW_FOLLOWED)) | claiming.state;
}

struct plain_cut claims_plain_cut(const struct span *span, struct claim claim)
{
    const struct flow_plan *plan = span->plan;
    for (uint64_t rules = plan->cutting; rules;) {
        unsigned rule = take_lowest_bit(&rules);
        uint64_t bit = UINT64_C(1) << rule;
        /* Whether a kernel's flow is still followed is for `serve` to say. */
        if (plan->rules[rule].id != claim.id || (plan->choosing & bit))
            continue;
        uint64_t followed = claim.follows ? plan->following & plan->listening[span->port] & bit : 0;
        claim.bytes = plan->rules[rule].cutoff_bytes;
        return (struct plain_cut){claim, rule, bit & ~plan->telling & (followed | ~plan->following),
                                  followed};
    }
    return (struct plain_cut){.claim = claim};
}
