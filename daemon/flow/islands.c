#include "flow/islands.h"

/* For one direction of a flow. */
#define ISLANDS_MOST 256
#define ISLANDS_MOST_BYTES (64 * KIB)
/* Of the memory for extensions. A gap that the capture has missed is never filled, and must leave
 * room for what is in order. */
#define GAPS_SHARE 4
#define BEGINNINGS_SHARE 8

/* Its head and its tail follow it in the extension. */
struct stored_island {
    uint32_t start;
    uint32_t end;
    uint16_t head_size;
    uint16_t tail_size;
};

/* Places are counted from the stream's end. A short island is whole in both its texts. */
struct island {
    int32_t start; /* FAR_BACK if nothing can come before it */
    int32_t end;
    struct text head;
    struct text tail;
};

#define FAR_BACK (-2 * (int32_t)GAP_REACH_BYTES)

struct row {
    unsigned count;
    struct island islands[ISLANDS_MOST + 1];
};

/* The island that a segment makes with all those that it touches. */
struct joining {
    const struct flow_plan *plan;
    struct find **finds;
    int32_t start;
    int32_t end;
    struct edge head;
    struct edge tail;
};

static struct text text_of(const struct edge *edge)
{
    return (struct text){edge->bytes, edge->size};
}

static void give_up(struct stream_end *end, unsigned gaps)
{
    counter_add(&end->table->counts[FLOWS_ABANDONED_GAPS], gaps);
}

static void load(struct stream_end *end, const struct extension *extension, struct row *row)
{
    row->count = 0;
    for (uint32_t at = 0; extension && at < extension->size;) {
        struct stored_island stored;
        memcpy(&stored, extension->data + at, sizeof stored);
        const uint8_t *head = extension->data + at + sizeof stored;
        at += (uint32_t)sizeof stored + stored.head_size + stored.tail_size;
        uint32_t start_back = end->sequence - stored.start;
        uint32_t end_back = end->sequence - stored.end;
        struct island island = {start_back > GAP_REACH_BYTES ? FAR_BACK : -(int32_t)start_back,
                                0,
                                {head, stored.head_size},
                                {head + stored.head_size, stored.tail_size}};
        if (at == extension->size) {
            island.tail = end_back ? text_of(&end->tail) : island.tail;
        } else if (end_back >= GAP_REACH_BYTES) {
            give_up(end, 1);
            continue;
        } else {
            island.end = -(int32_t)end_back;
        }
        row->islands[row->count++] = island;
    }
    if (!extension && end->is_known)
        row->islands[row->count++] =
            (struct island){FAR_BACK, 0, {end->tail.bytes, 0}, text_of(&end->tail)};
}

static uint32_t stored_bytes(const struct island *island)
{
    return (uint32_t)sizeof(struct stored_island) + island->head.size + island->tail.size;
}

/* Returns whether it keeps the last island. */
static bool store(struct stream_end *end, const struct row *row)
{
    if (row->count == 1 && row->islands[0].start == FAR_BACK)
        return false;
    unsigned first = row->count;
    uint32_t size = 0;
    while (first && row->count - first < ISLANDS_MOST &&
           size + stored_bytes(&row->islands[first - 1]) <= ISLANDS_MOST_BYTES)
        size += stored_bytes(&row->islands[--first]);
    struct extension *extension =
        flow_table_has_room(end->table, size, GAPS_SHARE)
            ? flow_add_extension(end->table, end->flow, EXTENSION_ISLANDS + end->side, size)
            : NULL;
    give_up(end, extension ? first : row->count - 1);
    if (!extension)
        return false;
    uint8_t *to = extension->data;
    for (const struct island *each = row->islands + first; each < row->islands + row->count;
         each++) {
        struct stored_island stored = {end->sequence + (uint32_t)each->start,
                                       end->sequence + (uint32_t)each->end,
                                       (uint16_t)each->head.size, (uint16_t)each->tail.size};
        to = mempcpy(to, &stored, sizeof stored);
        to = mempcpy(mempcpy(to, each->head.bytes, each->head.size), each->tail.bytes,
                     each->tail.size);
    }
    return true;
}

static void fill(struct edge *edge, struct text text, uint32_t most)
{
    uint32_t size = MIN(text.size, most - edge->size);
    memcpy(edge->bytes + edge->size, text.bytes, size);
    edge->size += size;
}

/* The island starts where the joining ends. */
static void append(struct joining *joining, struct island island)
{
    uint32_t most = edge_bytes_most(joining->plan);
    if (joining->head.size == (uint32_t)(joining->end - joining->start))
        fill(&joining->head, island.head, most);
    if (island.tail.size != (uint32_t)(island.end - island.start))
        joining->tail.size = 0;
    uint32_t size = MIN(joining->tail.size + island.tail.size, most);
    edge_copy_end(joining->tail.bytes, size, text_of(&joining->tail), island.tail);
    joining->tail.size = size;
    joining->end = island.end;
}

/* Across the joining's end. */
static void search_on(struct joining *joining, struct text after)
{
    const struct flow_plan *plan = joining->plan;
    struct text before = text_of(&joining->tail);
    for (unsigned i = 0; joining->finds && before.size && i < plan->string_table_count; i++) {
        const struct table *table = plan->string_tables[i];
        uint64_t state = edge_state_after(table, before);
        if (!finds_entry(*joining->finds, plan->string_lists[i]))
            finds_add(joining->finds, plan->string_lists[i],
                      edge_search(table, before, after, &state), NULL);
    }
}

/* Adds bytes that are new, and then the island that they lead up to; that may be NULL. */
static void bridge(struct joining *joining, struct text fresh, const struct island *next)
{
    struct edge after;
    after.size = 0;
    fill(&after, fresh, edge_bytes_most(joining->plan));
    if (next)
        fill(&after, next->head, edge_bytes_most(joining->plan));
    search_on(joining, text_of(&after));
    append(joining,
           (struct island){joining->end, joining->end + (int32_t)fresh.size, fresh, fresh});
    if (!next)
        return;
    search_on(joining, next->head);
    append(joining, *next);
}

bool islands_can_begin(const struct flow_table *table)
{
    return flow_table_has_room(table, 0, BEGINNINGS_SHARE);
}

bool islands_take(struct stream_end *end, const struct flow_plan *plan, uint32_t sequence,
                  struct text payload, struct find **finds)
{
    struct extension *extension = flow_extension(end->flow, EXTENSION_ISLANDS + end->side);
    struct row row;
    int32_t start = (int32_t)(sequence - end->sequence);
    int32_t stop = start + (int32_t)payload.size;
    unsigned first = 0;
    uint64_t given_up = counter_get(&end->table->counts[FLOWS_ABANDONED_GAPS]);
    load(end, extension, &row);
    while (first < row.count && row.islands[first].end < start)
        first++;

    struct joining joining;
    joining.plan = plan;
    joining.finds = finds;
    joining.start = joining.end = start;
    joining.head.size = joining.tail.size = 0;
    unsigned next = first;
    if (next < row.count && row.islands[next].start <= start) {
        joining.start = joining.end = row.islands[next].start;
        append(&joining, row.islands[next++]);
    }
    if (joining.end >= stop && given_up == counter_get(&end->table->counts[FLOWS_ABANDONED_GAPS]))
        return false;
    while (joining.end < stop) {
        const struct island *met =
            next < row.count && row.islands[next].start <= stop ? &row.islands[next++] : NULL;
        bridge(&joining,
               (struct text){payload.bytes + (joining.end - start),
                             (uint32_t)((met ? met->start : stop) - joining.end)},
               met);
    }

    bool is_last = next == row.count;
    memmove(row.islands + first + 1, row.islands + next, (row.count - next) * sizeof *row.islands);
    row.count -= next - first - 1;
    row.islands[first] =
        (struct island){joining.start, joining.end, text_of(&joining.head), text_of(&joining.tail)};
    const struct island *last = &row.islands[row.count - 1];
    bool is_short = store(end, &row) && last->end - last->start < (int32_t)edge_bytes_most(plan);
    flow_drop_extension(end->table, end->flow, extension);
    end->flow->state &= ~(FLOW_ISLAND_IS_SHORT << end->side);
    end->flow->state |= is_short ? FLOW_ISLAND_IS_SHORT << end->side : 0;
    if (is_last) {
        end->sequence += (uint32_t)joining.end;
        end->tail.size = 0;
        fill(&end->tail, text_of(&joining.tail), STRING_MAX_BYTES);
    }
    return is_last;
}
