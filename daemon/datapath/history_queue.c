#include "datapath/history_queue.h"

#include <stdlib.h>

#define RELEASE_PACKETS (2 * BURST_PACKETS)
#define LOOK_AHEAD 3

struct edit {
    uint32_t size;
    uint8_t data[];
};

static void open_history_queue(struct history_queues *history_queues, struct sink_entry *sink_entry,
                               bool is_unused)
{
    uint64_t others = ~history_queues->used;
    unsigned slot = take_lowest_bit(&others);
    while (others) {
        unsigned other = take_lowest_bit(&others);
        slot = history_queues->closed_at[other] < history_queues->closed_at[slot] ? other : slot;
    }
    struct history_queue *history_queue = sink_entry->history_queue = history_queues->list[slot] =
        allocate(sizeof *history_queue);
    history_queue->sink_entry = sink_entry;
    history_queue->bit = UINT64_C(1) << slot;
    history_queue->floor =
        is_unused ? MAX(history_queues->closed_at[slot], 1) : history_queues->history->head;
    for (unsigned i = 0; i < MAX_RULES; i++)
        history_queue->names[i] = history_queue->name_texts[i];
    history_queues->used |= history_queue->bit;
}

static void move_on(struct history_queue *history_queue, size_t count)
{
    history_queue->queued -= count;
    for (; count; count--)
        free(history_queue->entries[history_queue->taken++].item);
}

static void close_history_queue(struct history_queues *history_queues,
                                struct history_queue *history_queue)
{
    move_on(history_queue, history_queue->count - history_queue->taken);
    for (size_t i = 0; i < history_queue->waiting.count; i++)
        free(history_queue->waiting.entries[i].item);
    history_queues->used &= ~history_queue->bit;
    history_queues->closed_at[__builtin_ctzll(history_queue->bit)] = history_queues->history->head;
    history_queue->sink_entry->history_queue = NULL;
    free(history_queue->waiting.entries);
    free(history_queue);
}

void history_queues_clear(struct history_queues *history_queues)
{
    for (uint64_t slots = history_queues->used; slots;)
        close_history_queue(history_queues, history_queues->list[take_lowest_bit(&slots)]);
}

/* The history queue of another sink of the same capture, which a reload has opened or left behind.
 */
static struct history_queue *find_kindred(const struct history_queues *history_queues,
                                          const struct sink_entry *sink_entry)
{
    for (uint64_t slots = history_queues->used; slots;) {
        struct history_queue *history_queue = history_queues->list[take_lowest_bit(&slots)];
        const struct sink_entry *later = sink_entry->serial > history_queue->sink_entry->serial
                                             ? sink_entry
                                             : history_queue->sink_entry;
        if (sink_entry->writer && history_queue->sink_entry->account == sink_entry->account &&
            (history_queue->sink_entry->link_type == sink_entry->link_type ||
             writer_settings(later->writer)->format != FORMAT_PCAP))
            return history_queue;
    }
    return NULL;
}

/* History that is still to be replayed must take its turn among what waits, so all that goes to the
 * capture's new file. */
static void hand_over(struct history_queue *history_queue, struct sink_entry *sink_entry)
{
    struct sink *before = history_queue->sink_entry->sink;
    counter_add(&sink_entry->sink->addressed, history_queue->queued);
    counter_add(&before->addressed, -history_queue->queued);
    counter_set(&before->delay_ns, 0);
    counter_set(&before->delayed_from_ns, 0);
    history_queue->sink_entry = sink_entry;
    sink_entry->history_queue = history_queue;
}

static void provide(struct history_queues *history_queues, const struct ruleset *ruleset,
                    unsigned number)
{
    struct sink_entry *sink_entry = ruleset->entries[number];
    uint64_t length_ns = ruleset->delays_ns[number];
    struct history_queue *kindred =
        sink_entry->history_queue ? NULL : find_kindred(history_queues, sink_entry);
    if (kindred && sink_entry->serial < kindred->sink_entry->serial)
        sink_entry->history_queue = kindred;
    else if (kindred)
        hand_over(kindred, sink_entry);
    else if (length_ns && !sink_entry->history_queue && ~history_queues->used)
        open_history_queue(history_queues, sink_entry, ruleset->unused_captures >> number & 1);
    if (sink_entry->history_queue)
        sink_entry->history_queue->length_ns = MAX(sink_entry->history_queue->length_ns, length_ns);
}

/* Of the earlier sinks that lead to that history queue, or with NULL, to any. */
static void detach_earlier(const struct worker_instance *live,
                           const struct history_queue *history_queue)
{
    for (const struct worker_instance *each = live->next_live; each; each = each->next_live) {
        for (unsigned i = 0; i < each->ruleset->named_count; i++) {
            struct sink_entry *sink_entry = each->ruleset->entries[i];
            if (sink_entry->history_queue && sink_entry->history_queue->sink_entry != sink_entry &&
                (!history_queue || sink_entry->history_queue == history_queue))
                sink_entry->history_queue = NULL;
        }
    }
}

bool history_queues_arrange(struct history_queues *history_queues,
                            const struct worker_instance *live)
{
    detach_earlier(live, NULL);
    for (uint64_t slots = history_queues->used; slots;)
        history_queues->list[take_lowest_bit(&slots)]->length_ns = 0;
    for (const struct worker_instance *each = live; each; each = each->next_live)
        for (unsigned i = 0;
             (each == live || each->unfinished_jobs) && i < each->ruleset->named_count; i++)
            provide(history_queues, each->ruleset, i);
    bool is_left_over = false;
    for (uint64_t slots = history_queues->used; slots;) {
        struct history_queue *history_queue = history_queues->list[take_lowest_bit(&slots)];
        counter_set(&history_queue->sink_entry->sink->delay_ns, history_queue->length_ns);
        if (!history_queue->length_ns && !history_queue->waiting.count &&
            history_queue->taken == history_queue->count) {
            detach_earlier(live, history_queue);
            close_history_queue(history_queues, history_queue);
        } else {
            is_left_over |= !history_queue->length_ns;
        }
    }
    return is_left_over;
}

bool history_queues_depend_on(const struct worker_instance *instance,
                              const struct worker_instance *newest)
{
    bool depend = false;
    for (unsigned i = 0; i < instance->ruleset->sink_count; i++) {
        const struct sink_entry *sink_entry = instance->ruleset->entries[i];
        depend |= sink_entry->history_queue && !ruleset_has_sink(newest->ruleset, sink_entry);
    }
    return depend;
}

/* Returns the name's bit, or 0 if all are taken by other rules, past and present. */
static uint64_t keep_name(struct history_queue *history_queue, const char *name, unsigned rule,
                          uint64_t place)
{
    uint64_t oldest = MIN(history_queue->taken < history_queue->count
                              ? history_queue->entries[history_queue->taken].key
                              : UINT64_MAX,
                          history_queue->floor);
    for (unsigned i = 0; i < MAX_RULES; i++) {
        unsigned slot = (rule + i) % MAX_RULES;
        if (strncmp(history_queue->names[slot], name, NAME_MAX_BYTES) != 0) {
            if (history_queue->last_uses[slot] >= oldest)
                continue;
            TEXT_SET(history_queue->name_texts[slot], name);
        }
        history_queue->last_uses[slot] = MAX(history_queue->last_uses[slot], place);
        return UINT64_C(1) << slot;
    }
    return 0;
}

void history_queue_add(struct history_queue *history_queue, const struct history_ring *history,
                       uint64_t place, const struct ruleset *ruleset, unsigned rule,
                       const struct packet *edited)
{
    struct held *held = history_at(history, place);
    bool is_new = !(held->history_queues & history_queue->bit);
    uint64_t rules = writer_settings(history_queue->sink_entry->writer)->comments
                         ? keep_name(history_queue, ruleset->rule_names[rule], rule, place)
                         : 0;
    struct edit *edit = NULL;
    if (is_new && edited) {
        edit = must(malloc(sizeof *edit + edited->size));
        edit->size = edited->size;
        memcpy(edit->data, edited->data, edited->size);
    }
    held->history_queues |= history_queue->bit;
    history_queue->queued += is_new;
    counter_add(&history_queue->sink_entry->sink->addressed, is_new);
    if (is_new || rules)
        heap_push(&history_queue->waiting, (struct heap_entry){place, rules, edit});
}

static bool is_due(const struct history_queue *history_queue, const struct history_ring *history,
                   uint64_t clock_ns)
{
    if (!history_queue->waiting.count)
        return false;
    uint64_t place = history_queue->waiting.entries[0].key;
    return !history_queue->length_ns ||
           place < MAX(history_floor(history, history->head), history->settled) ||
           clock_ns > history_at(history, place)->clock_ns + history_queue->length_ns;
}

static void take_due(struct history_queue *history_queue, const struct history_ring *history,
                     uint64_t clock_ns)
{
    struct heap *waiting = &history_queue->waiting;
    history_queue->taken = history_queue->count = 0;
    while (history_queue->count < SINK_BURST && is_due(history_queue, history, clock_ns)) {
        struct heap_entry entry = {.key = waiting->entries[0].key};
        while (waiting->count && waiting->entries[0].key == entry.key) {
            entry.order |= waiting->entries[0].order;
            void *edit = heap_pop(waiting);
            entry.item = edit ? edit : entry.item;
        }
        for (size_t i = 1; i < MIN(waiting->count, (1 << LOOK_AHEAD) - 1); i++)
            __builtin_prefetch(history_at(history, waiting->entries[i].key));
        const struct held *held = history_at(history, entry.key);
        const struct edit *edit = entry.item;
        history_queue->packets[history_queue->count] =
            (struct packet){edit ? edit->data : held->data, edit ? edit->size : held->size,
                            held->wire_length, held->time_ns};
        history_queue->metadata[history_queue->count] = (struct packet_metadata){
            held->interface, .rules = entry.order, .names = history_queue->names};
        history_queue->entries[history_queue->count++] = entry;
        history_queue->floor = entry.key + 1;
    }
}

static enum history_queue_state offer_due(struct history_queue *history_queue,
                                          const struct history_ring *history, uint64_t clock_ns)
{
    struct sink *sink = history_queue->sink_entry->sink;
    uint64_t floor = history_floor(history, history->head);
    for (size_t sent = 0; sent < RELEASE_PACKETS || history_queue->floor <= floor;
         sent += history_queue->count) {
        if (history_queue->taken == history_queue->count)
            take_due(history_queue, history, clock_ns);
        if (!history_queue->count)
            return HISTORY_QUEUE_IDLE;
        move_on(history_queue, sink->ops->offer(sink, history_queue->packets + history_queue->taken,
                                                history_queue->metadata + history_queue->taken,
                                                history_queue->count - history_queue->taken));
        if (history_queue->taken < history_queue->count)
            return history_queue->entries[history_queue->taken].key < floor ? HISTORY_QUEUE_URGENT
                                                                            : HISTORY_QUEUE_FULL;
    }
    return HISTORY_QUEUE_MORE;
}

enum history_queue_state history_queue_release(struct history_queue *history_queue,
                                               const struct history_ring *history,
                                               uint64_t clock_ns)
{
    enum history_queue_state state = offer_due(history_queue, history, clock_ns);
    uint64_t oldest_ns = 0;
    if (history_queue->taken < history_queue->count)
        oldest_ns = history_queue->packets[history_queue->taken].time_ns;
    else if (history_queue->waiting.count)
        oldest_ns = history_at(history, history_queue->waiting.entries[0].key)->time_ns;
    counter_set(&history_queue->sink_entry->sink->delayed_from_ns, oldest_ns);
    return state;
}

void history_queue_lose_one(struct history_queue *history_queue, enum loss cause)
{
    move_on(history_queue, 1);
    sink_lose(history_queue->sink_entry->sink, cause, 1);
}
