#include "flow/orphans.h"

#include <stdlib.h>

#include "flow/device/describe.h"
#include "flow/except.h"
#include "flow/rule_state.h"

static unsigned chain_of(const struct flow_key *name)
{
    return (flow_hash_of(name, flow_seed()) >> FLOW_HASH_FLAG_BITS) % ORPHAN_CHAINS;
}

static bool has_expired(const struct orphan *orphan, uint64_t clock_ns)
{
    return clock_ns > orphan->clock_ns && clock_ns - orphan->clock_ns > ORPHAN_WAIT_NS;
}

void orphans_init(struct orphans *orphans)
{
    TAILQ_INIT(&orphans->waiting);
    TAILQ_INIT(&orphans->leaving);
}

/* A pick of this burst may still point to it. */
static void dismiss(struct orphans *orphans, struct orphan *orphan)
{
    LIST_REMOVE(orphan, by_name);
    TAILQ_REMOVE(&orphans->waiting, orphan, by_age);
    TAILQ_INSERT_TAIL(&orphans->leaving, orphan, by_age);
    orphans->used_bytes -= orphan->size_bytes;
}

/* Returns where the next copy goes. The bytes are aligned and padded as in a block. */
static uint8_t *copy_packet(struct packet *packet, uint8_t *to)
{
    packet->data = memcpy(to, packet->data, packet->size);
    return to + align_up(packet->size, PACKET_ALIGNMENT);
}

static struct orphan *copy_orphan(const struct block_view *view, const struct item *item)
{
    struct orphan_answer answers[MAX_RULES];
    struct packet packet = view_packet(view, item->index);
    unsigned count = 0;
    size_t data_bytes = align_up(packet.size, PACKET_ALIGNMENT);
    for (uint64_t rules = view->plan->stateful & view->plan->with_kernel; rules;) {
        struct orphan_answer *answer = &answers[count];
        answer->rule = take_lowest_bit(&rules);
        answer->send_to =
            view_ask_kernel(view, item->index, item->rules, answer->rule, &answer->packet);
        data_bytes += answer->send_to ? align_up(answer->packet.size, PACKET_ALIGNMENT) : 0;
        count += answer->send_to != 0;
    }
    size_t head_bytes = align_up(sizeof(struct orphan) + count * sizeof *answers, PACKET_ALIGNMENT);
    struct orphan *orphan = must(calloc(1, head_bytes + data_bytes));
    orphan->size_bytes = head_bytes + data_bytes;
    orphan->packet = packet;
    uint8_t *to = copy_packet(&orphan->packet, (uint8_t *)orphan + head_bytes);
    for (; orphan->answer_count < count; orphan->answer_count++) {
        orphan->answers[orphan->answer_count] = answers[orphan->answer_count];
        to = copy_packet(&orphan->answers[orphan->answer_count].packet, to);
    }
    return orphan;
}

struct orphan *orphans_add(struct orphans *orphans, const struct flow_key *name,
                           const struct block_view *view, const struct item *item,
                           const struct history_ring *history, struct history_link links[])
{
    struct orphan *orphan = copy_orphan(view, item);
    orphan->name = *name;
    orphan->clock_ns = item->clock_ns;
    orphan->port = view->port;
    orphan->queue = view->queue;
    orphan->interface = info_interface(&view->infos[item->index]);
    orphan->number = item->number;
    orphan->epoch = view->plan->epoch;
    orphan->met =
        rule_states_met(view, item->index, except_stateless(view, item->index, item->rules));
    const struct orphan *earlier = LIST_FIRST(&orphans->chains[chain_of(name)]);
    while (earlier && !flow_key_equals(&earlier->name, name))
        earlier = LIST_NEXT(earlier, by_name);
    earlier = earlier && !has_expired(earlier, item->clock_ns) ? earlier : NULL;
    if (earlier && earlier->epoch == orphan->epoch)
        orphan->led = earlier->led | earlier->met;
    if (view->is_held) {
        orphan->held = history->head + item->held;
        links[item->number] = (struct history_link){
            orphan->held, earlier ? earlier->held : 0, item->clock_ns, 0, 0, 0};
    }
    LIST_INSERT_HEAD(&orphans->chains[chain_of(name)], orphan, by_name);
    TAILQ_INSERT_TAIL(&orphans->waiting, orphan, by_age);
    for (orphans->used_bytes += orphan->size_bytes; orphans->used_bytes > ORPHANS_MOST_BYTES;) {
        struct orphan *oldest = TAILQ_FIRST(&orphans->waiting);
        counter_add(&orphans->abandoned, !has_expired(oldest, item->clock_ns));
        dismiss(orphans, oldest);
    }
    return orphan;
}

void orphans_adopt(struct orphans *orphans, const struct flow_key *name, uint64_t clock_ns,
                   struct orphan **adopted)
{
    if (!orphans->used_bytes)
        return;
    for (struct orphan *orphan = LIST_FIRST(&orphans->chains[chain_of(name)]), *next; orphan;
         orphan = next) {
        next = LIST_NEXT(orphan, by_name);
        if (!flow_key_equals(&orphan->name, name))
            continue;
        dismiss(orphans, orphan);
        if (has_expired(orphan, clock_ns))
            continue;
        orphan->next = *adopted;
        *adopted = orphan;
    }
}

uint64_t orphans_settle(struct orphans *orphans, uint64_t clock_ns, const struct flow_plan *plan)
{
    struct orphan *orphan;
    while ((orphan = TAILQ_FIRST(&orphans->waiting)) && has_expired(orphan, clock_ns))
        dismiss(orphans, orphan);
    uint64_t untaken = 0;
    for (struct orphan *next = TAILQ_FIRST(&orphans->leaving); (orphan = next); free(orphan)) {
        next = TAILQ_NEXT(orphan, by_age);
        for (uint64_t rules = plan && plan->epoch == orphan->epoch ? orphan->cut : 0; rules;)
            atomic_fetch_add(plan->rules[take_lowest_bit(&rules)].cut_off, 1);
        untaken += !orphan->held && !orphan->is_counted;
    }
    TAILQ_INIT(&orphans->leaving);
    return untaken;
}

uint64_t orphans_met(const struct orphan *orphans, const struct flow_plan *plan)
{
    uint64_t met = 0;
    for (const struct orphan *each = orphans; each; each = each->next)
        met |= each->epoch == plan->epoch ? each->met : 0;
    return met;
}

uint64_t orphans_wire_bytes(const struct orphan *orphans)
{
    uint64_t bytes = 0;
    for (const struct orphan *each = orphans; each; each = each->next)
        bytes += each->packet.wire_length;
    return bytes;
}

const struct orphan_answer *orphan_answer(const struct orphan *orphan, const struct flow_plan *plan,
                                          unsigned rule)
{
    for (unsigned i = 0; orphan->epoch == plan->epoch && i < orphan->answer_count; i++)
        if (orphan->answers[i].rule == rule)
            return &orphan->answers[i];
    return NULL;
}

uint32_t orphans_send_to(const struct orphan *orphans, const struct flow_plan *plan, unsigned rule)
{
    for (const struct orphan *each = orphans; each; each = each->next)
        if (each->met >> rule & 1 && orphan_answer(each, plan, rule))
            return orphan_answer(each, plan, rule)->send_to;
    return 0;
}

uint64_t orphans_link(const struct orphan *orphans, uint64_t chain_end,
                      const struct history_ring *history, struct history_link links[])
{
    for (const struct orphan *each = orphans; each; each = each->next) {
        if (each->held < MAX(history_floor(history, history->head), 1))
            continue;
        /* This burst's packets have not been copied yet. */
        if (each->held >= history->head)
            links[each->number].previous = chain_end;
        else
            history_at(history, each->held)->previous = chain_end;
        chain_end = each->held;
    }
    return chain_end;
}
