#include "flow/table.h"

#include <assert.h>
#include <stdlib.h>

#include "base/no_fork.h"

static_assert(sizeof(struct flow) == 2 * (size_t)CACHE_LINE, "two cache lines");

#define SLOT_BITS_LEAST 12
#define MALLOC_OVERHEAD_BYTES 16
/* A rank keeps this share of the table, so that its new flows get a chance to rise. */
#define SAFE_SHARE 16

/* So many new flows in a row must agree before a file's clock moves. */
#define CLOCK_FLOWS 1024

/* The queues keep time in ticks of about a millisecond, which wrap around. */
#define TICK_SHIFT 20
#define TICKS_MOST (1u << 30)

static size_t flows_bytes(const struct flow_table *table)
{
    return ((size_t)table->capacity + 1) * sizeof(struct flow);
}

int flow_table_init(struct flow_table *table, uint32_t capacity, size_t extension_budget,
                    bool uses_packet_time, struct error *error)
{
    table->uses_packet_time = uses_packet_time;
    table->capacity = capacity;
    table->extension_budget = extension_budget;
    table->slot_bits = SLOT_BITS_LEAST;
    table->slots = must(no_fork_map(sizeof *table->slots << table->slot_bits));
    table->flows = no_fork_map(flows_bytes(table));
    return table->flows
               ? 0
               : fail_errno(error, "there is no memory for so many flows; lower max_flows");
}

void flow_table_clear(struct flow_table *table)
{
    for (uint32_t number = 1; table->extension_bytes && number <= table->ever_used; number++)
        flow_restart(table, &table->flows[number]);
    no_fork_unmap(table->flows, flows_bytes(table));
    no_fork_unmap(table->slots, sizeof *table->slots << table->slot_bits);
}

static size_t extension_cost(uint32_t size)
{
    return sizeof(struct extension) + size + MALLOC_OVERHEAD_BYTES;
}

bool flow_table_has_room(const struct flow_table *table, uint32_t size, unsigned share)
{
    return table->extension_bytes + extension_cost(size) <= table->extension_budget / share;
}

struct extension *flow_add_extension(struct flow_table *table, struct flow *flow, unsigned kind,
                                     uint32_t size)
{
    /* Anyone can send the start of a string, which must not keep a rule from following a flow. */
    unsigned share = kind == EXTENSION_RULE_STATE || kind == EXTENSION_SCOPE ? 1 : 2;
    struct extension *extension =
        flow_table_has_room(table, size, share) ? malloc(sizeof *extension + size) : NULL;
    if (!extension) {
        counter_add(&table->counts[FLOWS_OVERFLOWED], 1);
        return NULL;
    }
    *extension = (struct extension){flow->extensions, kind, size};
    table->extension_bytes += extension_cost(size);
    flow->state |= FLOW_HAS_EXTENSION << kind;
    return flow->extensions = extension;
}

struct extension *flow_extension(const struct flow *flow, unsigned kind)
{
    struct extension *extension =
        flow->state & FLOW_HAS_EXTENSION << kind ? flow->extensions : NULL;
    while (extension && extension->kind != kind)
        extension = extension->next;
    return extension;
}

void flow_drop_extension(struct flow_table *table, struct flow *flow, struct extension *extension)
{
    if (!extension)
        return;
    if (extension->kind == EXTENSION_SUCCESSOR)
        flow_restart(table, (struct flow *)extension->data);
    struct extension **link = &flow->extensions;
    while (*link != extension)
        link = &(*link)->next;
    *link = extension->next;
    if (!flow_extension(flow, extension->kind))
        flow->state &= ~(FLOW_HAS_EXTENSION << extension->kind);
    table->extension_bytes -= extension_cost(extension->size);
    free(extension);
}

void flow_restart(struct flow_table *table, struct flow *flow)
{
    while (flow->extensions)
        flow_drop_extension(table, flow, flow->extensions);
    flow->rule_state = (struct rule_state){0};
    flow->state = 0;
    flow->held = 0;
}

static void put_slot(struct flow_table *table, struct flow_slot slot)
{
    uint32_t at = flow_table_home(table, slot.hash);
    while (table->slots[at].flow)
        at = (at + 1) & ((1u << table->slot_bits) - 1);
    table->slots[at] = slot;
}

/* Later slots move up into the gap, so that no search stops short of them. */
static void remove_slot(struct flow_table *table, uint32_t number)
{
    struct flow_slot *slots = table->slots;
    uint32_t mask = (1u << table->slot_bits) - 1;
    uint32_t gap = flow_table_home(table, table->flows[number].hash);
    while (slots[gap].flow != number)
        gap = (gap + 1) & mask;
    for (uint32_t at = (gap + 1) & mask; slots[at].flow; at = (at + 1) & mask) {
        if (((at - flow_table_home(table, slots[at].hash)) & mask) < ((at - gap) & mask))
            continue;
        slots[gap] = slots[at];
        gap = at;
    }
    slots[gap].flow = 0;
}

static void grow_slots(struct flow_table *table)
{
    struct flow_slot *before = table->slots;
    size_t count = (size_t)1 << table->slot_bits++;
    table->slots = must(no_fork_map(2 * count * sizeof *before));
    for (size_t i = 0; i < count; i++)
        if (before[i].flow)
            put_slot(table, before[i]);
    no_fork_unmap(before, count * sizeof *before);
}

static unsigned rank_of(const struct flow *flow)
{
    return flow->state & FLOW_FOLLOWED ? 2u + !!(flow->state & FLOW_REPEATED)
                                       : !!(flow->state & FLOW_HAS_RULE_STATE);
}

static uint32_t ticks_since(const struct flow_table *table, uint32_t tick)
{
    return (uint32_t)(table->clock.elapsed_ns >> TICK_SHIFT) - tick;
}

static void enqueue(struct flow_table *table, uint32_t number)
{
    struct flow *flow = &table->flows[number];
    struct flow_queue *queue = &table->queues[rank_of(flow)];
    flow->queued_tick = ticks_since(table, 0);
    flow->next = 0;
    *(queue->size++ ? &table->flows[queue->last].next : &queue->first) = number;
    queue->last = number;
}

static uint32_t dequeue(struct flow_table *table, unsigned rank)
{
    struct flow_queue *queue = &table->queues[rank];
    uint32_t number = queue->first;
    queue->first = table->flows[number].next;
    queue->size--;
    __builtin_prefetch(&table->flows[queue->first]);
    __builtin_prefetch(&table->flows[queue->first].next);
    return number;
}

static void forget(struct flow_table *table, uint32_t number)
{
    remove_slot(table, number);
    flow_restart(table, &table->flows[number]);
    table->flows[number].state = FLOW_FORGOTTEN;
    table->flows[number].next = table->first_free;
    table->first_free = number;
    counter_add(&table->counts[FLOWS_TRACKED], UINT64_MAX);
}

static void sweep(struct flow_table *table, const struct flow_timeouts *timeouts, unsigned most)
{
    uint32_t period = (uint32_t)MIN(timeouts->other_ns >> TICK_SHIFT, TICKS_MOST);
    if (ticks_since(table, table->oldest_tick) < period)
        return;
    uint32_t longest = 0;
    for (unsigned rank = 0; rank < RANKS; rank++) {
        const struct flow_queue *queue = &table->queues[rank];
        for (unsigned left = most;
             left && queue->size &&
             ticks_since(table, table->flows[queue->first].queued_tick) >= period;
             left--) {
            uint32_t number = dequeue(table, rank);
            if (flow_has_ended(&table->flows[number], timeouts, table->clock.now_ns))
                forget(table, number);
            else
                enqueue(table, number);
        }
        if (queue->size)
            longest = MAX(longest, ticks_since(table, table->flows[queue->first].queued_tick));
    }
    table->oldest_tick = ticks_since(table, longest);
}

static void move_clock(struct flow_table *table, uint64_t now_ns)
{
    if (!table->uses_packet_time) {
        table->clock = (struct file_clock){now_ns, now_ns};
        return;
    }
    stamp_range_add(&table->added, now_ns);
    if (table->added.count < MIN(CLOCK_FLOWS, 2 + table->capacity / SAFE_SHARE))
        return;
    file_clock_move(&table->clock, table->added);
    table->added.count = 0;
}

void flow_table_sweep(struct flow_table *table, uint64_t now_ns,
                      const struct flow_timeouts *timeouts, unsigned most)
{
    move_clock(table, now_ns);
    sweep(table, timeouts, most);
}

/* A flow stays in its queue when its rank changes, and moves only once it is found here. */
static void evict(struct flow_table *table, uint64_t now_ns, const struct flow_timeouts *timeouts)
{
    for (;;) {
        unsigned rank = 0;
        while (table->queues[rank].size <= table->capacity / SAFE_SHARE)
            rank++;
        uint32_t number = dequeue(table, rank);
        struct flow *flow = &table->flows[number];
        if (flow_has_ended(flow, timeouts, table->clock.now_ns) ||
            (rank_of(flow) <= rank && !(flow->state & FLOW_TOUCHED))) {
            bool is_alive = !flow_has_ended(flow, timeouts, now_ns);
            counter_add(&table->counts[FLOWS_EVICTED], is_alive);
            counter_add(&table->counts[FLOWS_EVICTED_FOLLOWED],
                        is_alive && (flow->state & FLOW_FOLLOWED));
            forget(table, number);
            return;
        }
        flow->state &= ~FLOW_TOUCHED;
        enqueue(table, number);
    }
}

struct flow *flow_table_add(struct flow_table *table, uint32_t hash, const struct flow_key *key,
                            uint64_t now_ns, const struct flow_timeouts *timeouts)
{
    move_clock(table, now_ns);
    sweep(table, timeouts, 2);
    if (counter_get(&table->counts[FLOWS_TRACKED]) == table->capacity)
        evict(table, now_ns, timeouts);
    if (2 * counter_get(&table->counts[FLOWS_TRACKED]) >> table->slot_bits)
        grow_slots(table);
    uint32_t number = table->first_free ? table->first_free : ++table->ever_used;
    struct flow *flow = &table->flows[number];
    table->first_free = table->first_free ? flow->next : 0;
    *flow = (struct flow){.key = *key, .last_ns = now_ns, .hash = hash};
    put_slot(table, (struct flow_slot){hash, number});
    enqueue(table, number);
    counter_add(&table->counts[FLOWS_TRACKED], 1);
    return flow;
}
