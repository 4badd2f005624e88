#include "datapath/history_release.h"

#include "datapath/reassembly.h"

#define RELEASE_PACKETS (2 * BURST_PACKETS)
#define BATCH_PACKETS 256
#define LOOK_AHEAD 16

/* Those that the sink has given places to. */
struct committed {
    struct sink *sink;
    atomic_uint next;
    struct sink_batch batches[DUE_PACKETS / BATCH_PACKETS];
};

static bool is_due(const struct history_release *release, const struct history_queue *queue,
                   uint64_t place)
{
    const struct history_ring *history = release->history;
    return !queue->length_ns || queue->is_prompt ||
           place < MAX(history_floor(history, history->head), history->settled) ||
           release->clock_ns > history_at(history, place)->clock_ns + queue->length_ns;
}

/* A packet has an entry for each rule that names it. */
static struct heap_entry pop_packet(struct sorted_queue *waiting)
{
    struct heap_entry entry = sorted_queue_pop(waiting);
    for (const struct heap_entry *next;
         (next = sorted_queue_first(waiting)) && next->key == entry.key;) {
        struct heap_entry other = sorted_queue_pop(waiting);
        entry.order |= other.order;
        entry.item = other.item ? other.item : entry.item;
    }
    return entry;
}

static void take_due(const struct history_release *release, struct history_queue *queue)
{
    size_t most = queue->is_prompt ? BATCH_PACKETS : DUE_PACKETS;
    queue->taken = queue->count = 0;
    for (const struct heap_entry *first; queue->count < most &&
                                         (first = sorted_queue_first(&queue->waiting)) &&
                                         is_due(release, queue, first->key);) {
        struct heap_entry entry = pop_packet(&queue->waiting);
        const struct heap_entry *ahead = sorted_queue_ahead(&queue->waiting, LOOK_AHEAD);
        if (ahead)
            __builtin_prefetch(history_at(release->history, ahead->key));
        const struct held *held = history_at(release->history, entry.key);
        const struct queued_edit *edit = entry.item;
        queue->packets[queue->count] =
            (struct packet){edit ? edit->data : held->data, edit ? edit->size : held->size,
                            held->wire_length, held->time_ns};
        queue->metadata[queue->count] =
            (struct packet_metadata){entry.order, .interface = held->interface};
        queue->entries[queue->count++] = entry;
        queue->floor = queue->is_prompt ? queue->floor : entry.key + 1;
    }
    queue->has_fragments =
        queue->sink->strips && strip_packets(queue->packets, queue->metadata,
                                             (uint32_t)queue->count, false, &queue->strip_room);
}

static struct sink_packets batch_from(const struct history_queue *queue, size_t first)
{
    return (struct sink_packets){queue->packets + first, queue->metadata + first,
                                 (uint32_t)MIN(queue->count - first, BATCH_PACKETS),
                                 .names = queue->names, .named = UINT64_MAX};
}

/* In order, since a fill may wait for earlier ones. */
static void fill_next(void *context, unsigned number)
{
    (void)number;
    struct committed *committed = context;
    struct sink_batch *batch = &committed->batches[committed->next++];
    sink_fill(committed->sink, batch);
    sink_discard(committed->sink, batch);
}

/* Returns how many of the next packets the sink refused, or 0 if it took all that were due. */
static uint32_t offer_due(const struct history_release *release, struct history_queue *queue)
{
    struct committed committed;
    committed.sink = queue->sink;
    committed.next = 0;
    unsigned count = 0;
    uint32_t refused = 0;
    size_t next = queue->taken;
    while (next < queue->count && !refused) {
        struct sink_batch *batch = &committed.batches[count++];
        struct sink_packets packets = batch_from(queue, next);
        reassembly_stage(queue->sink, batch, &packets, queue->has_fragments);
        reassembly_commit(queue->sink, batch, release->backpressure);
        if (reassembly_is_needed(queue->sink, queue->has_fragments))
            sink_fill(queue->sink, batch);
        next += batch->committed;
        refused = packets.count - batch->committed;
    }
    thread_pool_run(count > 1 ? release->thread_pool : NULL, fill_next, &committed, count);
    history_queue_move_on(queue, next - queue->taken);
    return refused;
}

/* Waits for the sink, or loses those of the refused packets that cannot wait. */
static void give_way(const struct history_release *release, struct history_queue *queue,
                     uint32_t refused, uint64_t floor)
{
    struct sink_packets packets = batch_from(queue, queue->taken);
    if (backpressure_wait(release->backpressure, queue->sink, &packets, 0, &(uint64_t){0}))
        return;
    uint32_t lost = 0;
    while (lost < refused && queue->entries[queue->taken + lost].key < floor)
        lost++;
    history_queue_move_on(queue, lost);
    sink_lose(queue->sink, backpressure_loss(release->backpressure), lost);
}

static enum history_queue_state send_due(const struct history_release *release,
                                         struct history_queue *queue)
{
    uint64_t floor = history_floor(release->history, release->history->head);
    for (size_t sent = 0;;) {
        if (queue->taken == queue->count) {
            if (sent >= RELEASE_PACKETS && queue->floor > floor)
                return HISTORY_QUEUE_MORE;
            take_due(release, queue);
            sent += queue->count;
        }
        if (!queue->count)
            return HISTORY_QUEUE_IDLE;
        uint32_t refused = offer_due(release, queue);
        if (refused && queue->entries[queue->taken].key >= floor)
            return HISTORY_QUEUE_FULL;
        if (refused)
            give_way(release, queue, refused, floor);
    }
}

/* At the port's own pace, and a little at a time, so that other flows' packets pass. */
static enum history_queue_state send_promptly(const struct history_release *release,
                                              struct history_queue *queue)
{
    uint64_t floor = history_floor(release->history, release->history->head);
    size_t sent = 0;
    for (const struct heap_entry *first; (first = sorted_queue_first(&queue->waiting));
         sent += queue->count) {
        if (first->key >= floor &&
            (sent >= DUE_PACKETS || history_queue_port_backlog(queue) >= PORT_BACKLOG_MOST))
            return sent ? HISTORY_QUEUE_MORE : HISTORY_QUEUE_FULL;
        take_due(release, queue);
        uint32_t refused = offer_due(release, queue);
        history_queue_move_on(queue, refused);
        sink_lose(queue->sink, backpressure_loss(release->backpressure), refused);
    }
    return HISTORY_QUEUE_IDLE;
}

enum history_queue_state history_release(const struct history_release *release,
                                         struct history_queue *queue)
{
    if (queue->is_prompt)
        return send_promptly(release, queue);
    enum history_queue_state state = send_due(release, queue);
    const struct heap_entry *first = sorted_queue_first(&queue->waiting);
    uint64_t oldest_ns = 0;
    if (queue->taken < queue->count)
        oldest_ns = queue->packets[queue->taken].time_ns;
    else if (first)
        oldest_ns = history_at(release->history, first->key)->time_ns;
    counter_set(&queue->sink->delayed_from_ns, oldest_ns);
    return state;
}
