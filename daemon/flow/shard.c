#include "flow/shard.h"

#include <netinet/in.h>

#include "flow/cipher/cipher.h"
#include "flow/connection.h"
#include "flow/cross_segment.h"
#include "flow/device/scope.h"
#include "flow/except.h"
#include "flow/orphans.h"
#include "flow/rule_state.h"
#include "lists/device/dns.h"

/* Memory is asked for in two steps, each this many packets ahead of the next. */
#define LOOK_AHEAD 16

static const struct flow_metadata *
metadata_of(const struct shard *shard, const struct block_view *view, const struct item *item)
{
    return item->is_borrowed ? &shard->fragments[item->position].borrowed
                             : &view->metadata[item->index];
}

static bool may_split_strings(const struct block_view *view, const struct item *item,
                              const struct flow_metadata *metadata)
{
    return (item->flow_hash & FLOW_HASH_WATCHED) &&
           (view->plan->splitting & view->plan->listening[view->port]) &&
           flow_key_protocol(&metadata->key) == IPPROTO_TCP;
}

static bool may_greet(const struct block_view *view, const struct item *item,
                      const struct flow_metadata *metadata)
{
    return (item->flow_hash & FLOW_HASH_WATCHED) &&
           (view->plan->cutting_encrypted & view->plan->listening[view->port]) &&
           (metadata->flags & METADATA_GREETS);
}

/* NULL if the flow is not known, and this packet gives no reason to remember it. */
static struct flow *find_flow(struct shard *shard, const struct block_view *view,
                              const struct item *item, uint32_t guess, bool is_wanted)
{
    const struct flow_metadata *metadata = metadata_of(shard, view, item);
    uint32_t hash = item->flow_hash >> FLOW_HASH_FLAG_BITS;
    const struct flow_timeouts *timeouts = &view->plan->timeouts;
    struct flow *flow = flow_table_confirm(&shard->table, guess, hash, &metadata->key);
    bool has_ended = flow && flow_has_ended(flow, timeouts, item->clock_ns);
    if ((!flow || has_ended) && !is_wanted && !view->is_held &&
        !may_split_strings(view, item, metadata) && !may_greet(view, item, metadata))
        return NULL;
    if (!flow && view->is_held && (view->shape->flow_request.wants & SCOPE_PARTS))
        scopes_note(shard->scopes, view, item->index);
    if (!flow)
        return flow_table_add(&shard->table, hash, &metadata->key, item->clock_ns, timeouts);
    if (has_ended)
        flow_restart(&shard->table, flow);
    else
        flow->state |= FLOW_REPEATED | FLOW_TOUCHED;
    return flow;
}

/* Each flow keeps time by its own packets. One stamp that goes back counts as the one before it; a
 * second shows that time has, as where files were joined. Returns the pause before the packet. */
static uint64_t note_time(struct flow *flow, uint64_t time_ns)
{
    uint64_t pause_ns = time_ns - MIN(time_ns, flow->last_ns);
    if (time_ns < flow->last_ns && !(flow->state & FLOW_WENT_BACK)) {
        flow->state |= FLOW_WENT_BACK;
        return 0;
    }
    flow->state &= ~FLOW_WENT_BACK;
    flow->last_ns = time_ns;
    return pause_ns;
}

/* Returns the packet's place in the history. */
static uint64_t link_held(const struct shard *shard, const struct item *item,
                          const struct fragment *fragment, struct flow *flow, uint64_t pause_ns,
                          unsigned role)
{
    if (fragment && fragment->orphan)
        return fragment->orphan->held;
    if (fragment && flow)
        flow->held = orphans_link(fragment->adopted, flow->held, shard->history, shard->links);
    uint64_t place = shard->history->head + item->held;
    shard->links[item->number] = (struct history_link){place,
                                                       flow ? flow->held : 0,
                                                       flow ? flow->last_ns : item->clock_ns,
                                                       held_gap(pause_ns),
                                                       (uint16_t)role,
                                                       0};
    if (flow)
        flow->held = place;
    return place;
}

/* Other shards are at the same counters. */
static void pay_counts(struct shard *shard)
{
    while (shard->owed_rules) {
        unsigned rule = take_lowest_bit(&shard->owed_rules);
        atomic_fetch_add(shard->owed_plan->rules[rule].matches, shard->matches[rule]);
        atomic_fetch_add(shard->owed_plan->rules[rule].cut_off, shard->cut_off[rule]);
        shard->matches[rule] = shard->cut_off[rule] = 0;
    }
}

static inline void owe_counts(struct shard *shard, const struct flow_plan *plan, uint64_t cut,
                              uint64_t matched)
{
    if (cut && plan != shard->owed_plan) {
        pay_counts(shard);
        shard->owed_plan = plan;
    }
    shard->owed_rules |= cut;
    while (cut) {
        unsigned rule = take_lowest_bit(&cut);
        shard->cut_off[rule]++;
        shard->matches[rule] += matched >> rule & 1;
    }
}

/* The datapath is spared the packets that are only counted. */
static void pass_on(struct shard *shard, const struct flow_plan *plan, const struct pick *pick)
{
    bool is_picked = pick->followed || pick_orphan(pick) || pick_adopted(pick) || pick->begun ||
                     pick->finds || (pick->rules & plan->all & (plan->telling | ~pick->cut));
    /* An orphan's own flow may still take it. */
    if (pick_orphan(pick))
        pick_orphan(pick)->cut = pick->cut;
    else
        owe_counts(shard, plan, pick->cut, is_picked ? 0 : pick->rules);
    if (is_picked)
        shard->picks[shard->pick_count++] = *pick;
    if (is_picked && plan->choosing)
        shard->sinks += __builtin_popcountll(plan->choosing);
    shard->find_count += pick->finds != NULL;
}

/* The stateful rules that a packet meets, or the orphans that it brings. */
static inline uint64_t met_by(const struct block_view *view, const struct pick *pick)
{
    return (pick->rules ? rule_states_met(view, pick->index, pick->rules) : 0) |
           (pick->fragment ? orphans_met(pick->fragment->adopted, view->plan) : 0);
}

static uint64_t barred_from(const struct block_view *view, const struct pick *pick)
{
    return (pick->fragment ? pick->fragment->barred : 0) |
           except_barred(view, pick->index, pick->rules & ~(pick->followed | pick->repeated),
                         ((pick->rules | pick->repeated) & ~pick->cut) | pick->followed);
}

/* One resolver's ports may carry any number of questions. */
static bool is_dns(const struct flow *flow)
{
    uint32_t ports = (uint32_t)flow->key.words[KEY_WORDS - 1];
    uint32_t low = MIN(ports >> 16, ports & UINT16_MAX);
    uint32_t high = MAX(ports >> 16, ports & UINT16_MAX);
    /* A web client may have been given the port of mDNS or LLMNR. */
    return is_dns_port(low) || (is_dns_port(high) && low != 80 && low != 443);
}

/* The excepted rules come first, since the others do not get what those take. */
static void apply_with_except(struct shard *shard, const struct block_view *view, struct flow *flow,
                              uint64_t met, struct pick *pick)
{
    const struct flow_plan *plan = view->plan;
    rule_states_apply(&shard->table, flow, view,
                      plan->excepted & ~(is_dns(flow) ? plan->shadowing : 0), met, pick);
    rule_states_apply(&shard->table, flow, view, ~(plan->excepted | barred_from(view, pick)), met,
                      pick);
}

static inline void take_in_flow(struct shard *shard, const struct block_view *view,
                                const struct item *item, struct flow *flow, uint64_t met,
                                struct pick *pick)
{
    const struct flow_metadata *metadata = metadata_of(shard, view, item);
    if (may_split_strings(view, item, metadata))
        cross_segment_take(&shard->table, flow, view, metadata, pick);
    if (pick->rules != item->rules)
        met = met_by(view, pick);
    bool has_rules = met || (flow->state & FLOW_HAS_RULE_STATE);
    if (has_rules && view->plan->excepted)
        apply_with_except(shard, view, flow, met, pick);
    else if (has_rules)
        rule_states_apply(&shard->table, flow, view, UINT64_MAX, met, pick);
    if (pick->begun)
        connection_note_scope(&shard->table, flow, view, item->index, metadata);
}

/* Until it is known which connection a SYN belongs to, it gets what either would give it. */
static void take_in_both(struct shard *shard, const struct block_view *view,
                         const struct item *item, struct flow *flow, struct flow *successor,
                         uint64_t met, struct pick *pick)
{
    take_in_flow(shard, view, item, successor, met, pick);
    met = met_by(view, pick);
    uint64_t begun = pick->begun;
    uint64_t taken = met & ~pick->cut;
    pick->begun = 0;
    if (!connection_is_finished(flow))
        rule_states_apply(&shard->table, flow, view, ~barred_from(view, pick),
                          met & view->plan->following, pick);
    pick->apart = begun & ~pick->begun;
    pick->begun |= begun;
    pick->cut &= ~(taken | pick->followed);
}

static void leave_out_excepted(const struct shard *shard, const struct block_view *view,
                               const struct item *item, struct pick *pick)
{
    uint64_t barred = barred_from(view, pick);
    const struct earlier *earlier = view_earlier(view, item->index);
    uint64_t spent = barred | (earlier->met & view->plan->excepted);
    pick->rules &= ~spent;
    pick->cut &= ~spent;
    pick->followed &= ~(barred | view->plan->shadowing);
    pick->begun &= ~(barred | view->plan->shadowing);
    if (view->is_held)
        shard->links[item->number].barred =
            flow_plan_pack_barred(view->plan, barred | earlier->heard);
}

static void take(struct shard *shard, const struct block_view *view, const struct item *item,
                 uint32_t guess)
{
    struct pick pick = {item->rules, .sinks = shard->sinks, .flow_hash = item->flow_hash,
                        .view = (uint16_t)item->view, .index = item->index};
    if (item->flow_hash & FLOW_HASH_FRAGMENT)
        pick.fragment = &shard->fragments[item->position];
    uint64_t met = met_by(view, &pick);
    struct flow *flow = item->flow_hash ? find_flow(shard, view, item, guess, met) : NULL;
    struct connection_step step = {0};
    uint64_t pause_ns = 0;
    if (flow) {
        const struct flow_metadata *metadata = metadata_of(shard, view, item);
        if ((pause_ns = note_time(flow, item->clock_ns)) >= view->plan->timeouts.counted_ns)
            rule_states_recount(flow);
        if (!connection_is_foreign(flow, view, item->index, metadata)) {
            if ((metadata->flags & METADATA_SYN) ||
                (flow->state & FLOW_HAS_EXTENSION << EXTENSION_SUCCESSOR))
                step = connection_take(&shard->table, flow, view, item, metadata);
            connection_note(step.successor ? step.successor : flow, metadata);
        }
        /* A datagram's fragments are kept together. */
        if (view->plan->cutting_encrypted && !step.successor && !item->is_borrowed &&
            ((flow->state & FLOW_HAS_EXTENSION << EXTENSION_CIPHER) ||
             may_greet(view, item, metadata)))
            pick.is_encrypted =
                cipher_take(&shard->table, flow, view, item->index, metadata) && !pick.fragment;
    }
    if (view->is_held)
        pick.held = link_held(shard, item, pick.fragment, flow, pause_ns,
                              step.role | (pick.is_encrypted ? HELD_ENCRYPTED : 0));
    if (step.successor)
        take_in_both(shard, view, item, flow, step.successor, met, &pick);
    else if (flow)
        take_in_flow(shard, view, item, flow, met, &pick);
    /* Its datagram's first may never come. */
    if (pick_orphan(&pick))
        pick.followed |= pick_orphan(&pick)->led & view->plan->following & ~view->plan->choosing &
                         view->plan->listening[view->port] & ~pick.cut;
    if (view->plan->excepted)
        leave_out_excepted(shard, view, item, &pick);
    pick.cut &= ~pick.repeated;
    pass_on(shard, view->plan, &pick);
}

PREFETCHING void ask_early(const struct shard *shard, const struct block_view *view,
                           const struct item *item)
{
    const struct flow_slot *home =
        &shard->table.slots[flow_table_home(&shard->table, item->flow_hash >> FLOW_HASH_FLAG_BITS)];
    __builtin_prefetch(home);
    __builtin_prefetch(home + GUESSED_SLOTS - 1);
    if (view->is_held)
        __builtin_prefetch(&shard->links[item->number], 1);
}

/* Whether a packet's flow is known is a toss-up, so this chooses addresses and takes no branch. */
PREFETCHING void ask_late(const struct shard *shard, const struct block_view *view,
                          const struct item *item, uint32_t guess)
{
    const struct flow *flow = &shard->table.flows[guess];
    uint32_t needs_all = view->is_held | !!(item->flow_hash & FLOW_HASH_WATCHED);
    uint32_t needs_metadata = (guess | needs_all | item->rules) != 0;
    __builtin_prefetch(flow, 1);
    __builtin_prefetch((const uint8_t *)flow + needs_all * offsetof(struct flow, held), 1);
    if (item->flow_hash)
        __builtin_prefetch(&view->metadata[needs_metadata * item->index]);
}

void shard_run(struct shard *shard)
{
    const struct block_view *views = shard->burst->views;
    const struct item *items = shard->items;
    uint32_t count = shard->item_count;
    uint32_t guesses[LOOK_AHEAD] = {0};
    for (uint32_t early = 0; early < count + 2 * LOOK_AHEAD; early++) {
        uint32_t late = early - LOOK_AHEAD;
        uint32_t now = late - LOOK_AHEAD;
        uint32_t *guess = &guesses[early % LOOK_AHEAD];
        if (now < count)
            take(shard, &views[items[now].view], &items[now], *guess);
        if (early < count)
            ask_early(shard, &views[items[early].view], &items[early]);
        if (late < count) {
            *guess = flow_table_guess(&shard->table, items[late].flow_hash >> FLOW_HASH_FLAG_BITS);
            ask_late(shard, &views[items[late].view], &items[late], *guess);
        }
    }
    pay_counts(shard);
}
