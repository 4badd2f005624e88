#include "datapath/history_queue.h"

#include <stdlib.h>

static void open_history_queue(struct history_queues *queues, const struct policy *policy,
                               unsigned number)
{
    struct sink *sink = policy->sinks[number];
    /* A port cannot have had what has come since it was last given a packet. */
    bool is_unused = number < policy->capture_count
                         ? policy->unused_captures >> number & 1
                         : counter_get(&sink->addressed) == sink->addressed_when_left;
    uint64_t others = ~queues->used;
    unsigned slot = take_lowest_bit(&others);
    while (others) {
        unsigned other = take_lowest_bit(&others);
        slot = queues->closed_at[other] < queues->closed_at[slot] ? other : slot;
    }
    struct history_queue *queue = sink->history_queue = queues->list[slot] =
        allocate(sizeof *queue);
    queue->sink = sink;
    queue->is_prompt = number >= policy->capture_count;
    queue->bit = UINT64_C(1) << slot;
    queue->floor =
        is_unused ? MAX(MAX(queues->closed_at[slot], sink->left_at), 1) : queues->history->head;
    for (unsigned i = 0; i < MAX_RULES; i++)
        queue->names[i] = queue->name_texts[i];
    queues->used |= queue->bit;
}

void history_queue_move_on(struct history_queue *queue, size_t count)
{
    queue->queued -= count;
    for (; count; count--)
        free(queue->entries[queue->taken++].item);
}

static void close_history_queue(struct history_queues *queues, struct history_queue *queue)
{
    history_queue_move_on(queue, queue->count - queue->taken);
    sorted_queue_clear(&queue->waiting);
    strip_room_clear(&queue->strip_room);
    queues->used &= ~queue->bit;
    queues->closed_at[__builtin_ctzll(queue->bit)] = queues->history->head;
    queue->sink->history_queue = NULL;
    queue->sink->left_at = queues->history->head;
    queue->sink->addressed_when_left = counter_get(&queue->sink->addressed);
    free(queue);
}

void history_queues_clear(struct history_queues *queues)
{
    for (uint64_t slots = queues->used; slots;)
        close_history_queue(queues, queues->list[take_lowest_bit(&slots)]);
}

/* The capture's sink in use. A reload that goes back to earlier settings may revive an old one. */
static const struct sink *choose_heir(const struct policy *newest, const struct sink *one,
                                      const struct sink *other)
{
    if (policy_has_sink(newest, one) || policy_has_sink(newest, other))
        return policy_has_sink(newest, one) ? one : other;
    return one->serial > other->serial ? one : other;
}

/* The history queue of another sink of the same capture, which a reload has opened or left behind.
 */
static struct history_queue *find_kindred(const struct history_queues *queues,
                                          const struct policy *newest, const struct sink *sink)
{
    for (uint64_t slots = queues->used; slots;) {
        struct history_queue *queue = queues->list[take_lowest_bit(&slots)];
        if (sink->lineage && queue->sink->lineage == sink->lineage &&
            (queue->sink->link_type == sink->link_type ||
             choose_heir(newest, sink, queue->sink)->takes_any_link))
            return queue;
    }
    return NULL;
}

/* History that is still to be replayed must take its turn among what waits, so all that goes to the
 * capture's new file. */
static void hand_over(struct history_queue *queue, struct sink *sink)
{
    struct sink *before = queue->sink;
    counter_add(&sink->addressed, queue->queued);
    counter_add(&before->addressed, -queue->queued);
    counter_set(&before->delay_ns, 0);
    counter_set(&before->delayed_from_ns, 0);
    queue->sink = sink;
    sink->history_queue = queue;
}

static void provide(struct history_queues *queues, const struct policy *newest,
                    const struct policy *policy, unsigned number)
{
    struct sink *sink = policy->sinks[number];
    uint64_t length_ns = policy->delays_ns[number];
    struct history_queue *kindred = sink->history_queue ? NULL : find_kindred(queues, newest, sink);
    if (kindred && choose_heir(newest, sink, kindred->sink) != sink)
        sink->history_queue = kindred;
    else if (kindred)
        hand_over(kindred, sink);
    else if (length_ns && !sink->history_queue && ~queues->used)
        open_history_queue(queues, policy, number);
    if (sink->history_queue)
        sink->history_queue->length_ns = MAX(sink->history_queue->length_ns, length_ns);
}

/* Of the sinks that lead to that history queue of another's, or with NULL, to any. */
static void detach_others(const struct worker_channel *live, const struct history_queue *queue)
{
    for (const struct worker_channel *each = live; each; each = each->next_live) {
        for (unsigned i = 0; i < each->policy->named_count; i++) {
            struct sink *sink = each->policy->sinks[i];
            if (sink->history_queue && sink->history_queue->sink != sink &&
                (!queue || sink->history_queue == queue))
                sink->history_queue = NULL;
        }
    }
}

bool history_queues_arrange(struct history_queues *queues, const struct worker_channel *live)
{
    detach_others(live, NULL);
    for (uint64_t slots = queues->used; slots;)
        queues->list[take_lowest_bit(&slots)]->length_ns = 0;
    for (const struct worker_channel *each = live; each; each = each->next_live)
        for (unsigned i = 0;
             (each == live || each->unfinished_jobs) && i < each->policy->named_count; i++)
            provide(queues, live->policy, each->policy, i);
    bool is_left_over = false;
    for (uint64_t slots = queues->used; slots;) {
        struct history_queue *queue = queues->list[take_lowest_bit(&slots)];
        counter_set(&queue->sink->delay_ns, queue->is_prompt ? 0 : queue->length_ns);
        if (!queue->length_ns && !sorted_queue_first(&queue->waiting) &&
            queue->taken == queue->count) {
            detach_others(live, queue);
            close_history_queue(queues, queue);
        } else {
            is_left_over |= !queue->length_ns;
        }
    }
    return is_left_over;
}

bool history_queues_depend_on(const struct policy *policy, const struct policy *newest)
{
    bool depend = false;
    for (unsigned i = 0; i < policy->sink_count; i++)
        depend |= policy->sinks[i]->history_queue && !policy_has_sink(newest, policy->sinks[i]);
    return depend;
}

bool history_queue_has_flow(const struct history_queue *queue, uint32_t flow_hash)
{
    const struct heap_entry *first = sorted_queue_first(&queue->waiting);
    return first &&
           first->key <= queue->flow_ends[(flow_hash >> FLOW_HASH_FLAG_BITS) % QUEUED_FLOW_SLOTS];
}

uint64_t history_queue_port_backlog(const struct history_queue *queue)
{
    uint64_t backlog = sink_count(queue->sink).queued - queue->queued;
    return backlog - MIN(backlog, counter_get(&queue->sink->waiting_fragments));
}

/* Returns the name's bit, or 0 if all are taken by other rules, past and present. */
static uint64_t keep_name(struct history_queue *queue, const char *name, unsigned rule,
                          uint64_t place)
{
    uint64_t oldest = MIN(
        queue->taken < queue->count ? queue->entries[queue->taken].key : UINT64_MAX, queue->floor);
    for (unsigned i = 0; i < MAX_RULES; i++) {
        unsigned slot = (rule + i) % MAX_RULES;
        if (strncmp(queue->names[slot], name, NAME_MAX_BYTES) != 0) {
            if (queue->last_uses[slot] >= oldest)
                continue;
            TEXT_SET(queue->name_texts[slot], name);
        }
        queue->last_uses[slot] = MAX(queue->last_uses[slot], place);
        return UINT64_C(1) << slot;
    }
    return 0;
}

bool history_queue_add(struct history_queue *queue, const struct history_ring *history,
                       uint64_t place, const struct policy *policy, unsigned rule,
                       const struct packet *edited)
{
    struct held *held = history_at(history, place);
    bool is_new = !(held->history_queues & queue->bit);
    uint64_t rules =
        queue->sink->has_comments ? keep_name(queue, policy->rule_names[rule], rule, place) : 0;
    struct queued_edit *edit = NULL;
    if (is_new && edited) {
        edit = must(malloc(sizeof *edit + edited->size));
        edit->size = edited->size;
        memcpy(edit->data, edited->data, edited->size);
    }
    held->history_queues |= queue->bit;
    queue->queued += is_new;
    counter_add(&queue->sink->addressed, is_new);
    if (is_new || rules)
        sorted_queue_push(&queue->waiting, (struct heap_entry){place, rules, edit});
    return is_new;
}
