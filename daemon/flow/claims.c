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
        unsigned kernel = span->plan->rules[rule].kernel;
        const struct kernel_verdict *answers =
            (const void *)(span->results +
                           results_kernel(span->shape, span->batch, kernel).answers);
        if (span->batch->skipped >> kernel & 1 ||
            !(answers[span->first_packet + item->index].send_to & SEND_TO_DESTINATIONS))
            met &= ~(UINT64_C(1) << rule);
    }
    return met;
}

static void serve(struct claiming *claiming, struct claim *claim, unsigned rule)
{
    const struct span *span = claiming->span;
    struct pick *pick = claiming->pick;
    uint64_t bit = UINT64_C(1) << rule;
    uint64_t cutoff_bytes = span->plan->rules[rule].cutoff_bytes;
    claiming->seen |= bit;
    if ((claiming->met & span->plan->following & bit) && !claim->follows) {
        claim->follows = true;
        pick->begun |= bit;
    }
    uint64_t followed =
        claim->follows ? span->plan->following & span->plan->listening[span->port] & bit : 0;
    if (!followed && !(claiming->met & bit))
        return;
    if (cutoff_bytes && claim->bytes >= cutoff_bytes) {
        pick->cut |= bit;
        return;
    }
    claim->bytes += span->infos[pick->index].wire_length;
    pick->followed |= followed;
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
        if (plan->rules[rule].id != claim.id)
            continue;
        uint64_t followed = claim.follows ? plan->following & plan->listening[span->port] & bit : 0;
        claim.bytes = plan->rules[rule].cutoff_bytes;
        return (struct plain_cut){claim, rule, bit & ~plan->telling & (followed | ~plan->following),
                                  followed};
    }
    return (struct plain_cut){.claim = claim};
}
