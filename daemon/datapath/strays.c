#include "datapath/strays.h"

#include <stdlib.h>

#include "datapath/history_queue.h"
#include "datapath/slice.h"
#include "flow/device/describe.h"
#include "flow/orphans.h"
#include "flow/table.h"

void strays_init(struct strays *strays)
{
    TAILQ_INIT(&strays->waiting);
    TAILQ_INIT(&strays->sent);
    for (size_t i = 0; i < STRAY_CHAINS; i++)
        TAILQ_INIT(&strays->chains[i]);
}

static struct stray_list *chain_of(struct strays *strays, const struct flow_key *name)
{
    return &strays->chains[(flow_hash_of(name, flow_seed()) >> FLOW_HASH_FLAG_BITS) % STRAY_CHAINS];
}

void strays_add(struct slice_work *work, const struct block_view *view, uint32_t index,
                const struct stray *stray)
{
    struct strays *strays = &work->context->strays;
    struct ip_fragment layers[GPUCAP_MAX_HEADERS];
    unsigned first_count;
    const struct ip_fragment *later = fragment_layers(view, index, layers, &first_count);
    struct stray *copy = must(malloc(sizeof *copy + stray->packet.size));
    *copy = *stray;
    copy->packet.data = memcpy(copy->bytes, stray->packet.data, stray->packet.size);
    copy->name = later ? later->name : (struct flow_key){0};
    copy->outer_count = MIN(first_count, COUNT_OF(copy->outers));
    for (unsigned i = 0; i < copy->outer_count; i++)
        copy->outers[i] = layers[i].name;
    copy->clock_ns = view_time(view, index);
    copy->policy = view->policy;
    copy->balance_hash = view_balance_hash(view, index);
    TAILQ_INSERT_TAIL(&strays->waiting, copy, by_age);
    TAILQ_INSERT_TAIL(chain_of(strays, &copy->name), copy, by_name);
    strays->policy = strays->policy == view->policy ? view->policy : NULL;
    strays->used_bytes += sizeof *copy + copy->packet.size;
    counter_add(&work->context->counters->strays_waiting, 1);
}

/* Returns whether the sink's history queue has it, or has had it. */
static bool try_history_queue(const struct history_ring *history, const struct stray *stray,
                              unsigned sink)
{
    struct history_queue *queue = stray->policy->sinks[sink]->history_queue;
    if (!queue || !stray->held || stray->held < history_floor(history, history->head))
        return false;
    struct held *held = history_at(history, stray->held);
    if (held->history_queues & queue->bit)
        return true;
    if (queue->is_prompt || stray->held < queue->floor) {
        held->history_queues |= queue->bit;
        return false;
    }
    for (uint64_t rules = stray->metadata.rules; rules;)
        history_queue_add(queue, history, stray->held, stray->policy, take_lowest_bit(&rules),
                          &stray->packet);
    return true;
}

/* With a hash of 0, it goes by its own. */
static void send(struct slice_work *work, struct stray *stray, uint32_t balance_hash)
{
    struct strays *strays = &work->context->strays;
    uint32_t sinks = policy_choose_members(stray->policy, stray->groups,
                                           balance_hash ? balance_hash : stray->balance_hash) &
                     ~stray->served;
    for (uint64_t left = sinks; left;) {
        unsigned sink = take_lowest_bit(&left);
        sinks &= ~((uint32_t)try_history_queue(work->context->history, stray, sink) << sink);
    }
    if (sinks)
        slice_send(work, stray->policy, sinks, stray->packet, stray->metadata, stray->arrival);
    TAILQ_REMOVE(chain_of(strays, &stray->name), stray, by_name);
    TAILQ_REMOVE(&strays->waiting, stray, by_age);
    TAILQ_INSERT_TAIL(&strays->sent, stray, by_age);
    strays->used_bytes -= sizeof *stray + stray->packet.size;
    counter_add(&work->context->counters->strays_unmatched, !balance_hash);
    counter_add(&work->context->counters->strays_waiting, UINT64_MAX);
}

static bool has_expired(const struct stray *stray, uint64_t clock_ns)
{
    return clock_ns > stray->clock_ns + ORPHAN_WAIT_NS;
}

/* Sends those of that datagram, and then the rest of any tunnel's datagram that one of them began.
 */
static void release(struct slice_work *work, const struct flow_key *name, uint32_t balance_hash,
                    uint64_t clock_ns, int depth)
{
    struct stray_list *chain = chain_of(&work->context->strays, name);
    for (struct stray *stray = TAILQ_FIRST(chain), *next; stray; stray = next) {
        next = TAILQ_NEXT(stray, by_name);
        if (!flow_key_equals(&stray->name, name))
            continue;
        send(work, stray, has_expired(stray, clock_ns) ? 0 : balance_hash);
        for (unsigned i = 0; i < stray->outer_count && depth < GPUCAP_MAX_HEADERS; i++) {
            release(work, &stray->outers[i], balance_hash, clock_ns, depth + 1);
            next = TAILQ_FIRST(chain);
        }
    }
}

void strays_release(struct slice_work *work, const struct block_view *view, uint32_t index)
{
    struct ip_fragment firsts[GPUCAP_MAX_HEADERS];
    unsigned count = 0;
    if (work->context->strays.used_bytes)
        fragment_layers(view, index, firsts, &count);
    for (const struct ip_fragment *first = firsts; first < firsts + count; first++)
        release(work, &first->name, view_balance_hash(view, index), view_time(view, index), 0);
}

void strays_release_rest(struct slice_work *work, const struct burst *burst,
                         const struct balancer *balancer)
{
    if (!work->context->strays.used_bytes)
        return;
    slice_begin_alone(work);
    for (const struct deal_item *first = balancer->awaited;
         first < balancer->awaited + balancer->awaited_count; first++)
        strays_release(work, &burst->views[first->view], first->index);
    slice_end(work);
}

static void send_expired(struct slice_work *work, uint64_t clock_ns, const struct policy *policy)
{
    struct strays *strays = &work->context->strays;
    slice_begin_alone(work);
    for (struct stray *stray = TAILQ_FIRST(&strays->waiting), *next; stray; stray = next) {
        next = TAILQ_NEXT(stray, by_age);
        if (stray->policy != policy || has_expired(stray, clock_ns) ||
            strays->used_bytes > ORPHANS_MOST_BYTES) {
            send(work, stray, 0);
            for (unsigned i = 0; i < stray->outer_count; i++) {
                release(work, &stray->outers[i], stray->balance_hash, 0, 0);
                next = TAILQ_FIRST(&strays->waiting);
            }
        } else if (strays->policy == policy) {
            break;
        }
    }
    strays->policy = policy;
    slice_end(work);
}

void strays_expire(struct slice_work *work, uint64_t clock_ns, const struct policy *policy)
{
    struct strays *strays = &work->context->strays;
    if (strays->used_bytes)
        send_expired(work, clock_ns, policy);
    for (struct stray *stray = TAILQ_FIRST(&strays->sent), *next; stray; stray = next) {
        next = TAILQ_NEXT(stray, by_age);
        free(stray);
    }
    TAILQ_INIT(&strays->sent);
}
