#include "flow/cross_segment.h"

#include <assert.h>

#include "flow/device/describe.h"
#include "flow/islands.h"
#include "flow/unspent.h"

/* The lowest byte of a flow's tail has its size. Above that is the epoch of the plan whose lists
 * have no prefix that may start there, or 0. */
#define TAIL_SIZE 7
#define TAIL_EPOCH_SHIFT 3
static_assert(EDGE_BYTES <= TAIL_SIZE && PLAN_EPOCHS << TAIL_EPOCH_SHIFT <= UINT8_MAX, "they fit");

#define NO_TEXT ((struct text){(const uint8_t *)"", 0})

/* The extension of a side whose text so far may end with the start of a string. The end of that
 * text follows the states, and then some room for more. All of the string's start is kept, since a
 * reload may bring another trie. */
struct pending {
    uint32_t size;
    uint32_t state_count;
    struct list_state {
        uint64_t serial; /* of a list that has a trie */
        uint64_t state;
    } states[];
};

struct segment {
    struct flow_table *table;
    struct flow *flow;
    const struct block_view *view;
    struct pick *pick;
    unsigned side;

    /* Only once it has been opened. */
    const uint8_t *packet;
    struct gpucap_layers layers;
    const uint8_t *payload;
};

static void open_segment(struct segment *segment)
{
    struct packet packet = view_packet(segment->view, segment->pick->index);
    gpucap_parse(packet.data, packet.size, segment->view->link_type, &segment->layers);
    segment->packet = packet.data;
    segment->payload = packet.data + segment->layers.payload;
}

/* Whether a prefix may start in the flow's tail and end in the head. The flags say of each
 * whether it may hold its half of one. */
static bool may_cross(const struct table *table, uint64_t tail, uint64_t head, uint32_t flags)
{
    uint32_t head_size = MIN(flags >> METADATA_SIZE_SHIFT, EDGE_BYTES);
    bool may = false;
    for (uint32_t width = 2; width <= ANCHOR_BYTES; width++) {
        if (!(table->prefixes.widths >> (width - 1) & 1))
            continue;
        uint32_t least = flags & METADATA_ENDS_PREFIX ? 1 : prefix_middle(width) + 1;
        uint32_t most = flags & METADATA_STARTS_PREFIX ? width - 1 : prefix_middle(width);
        most = MIN(most, tail & TAIL_SIZE);
        for (uint32_t before = least; before <= most; before++)
            if (before + head_size >= width)
                may |= prefix_is_listed(table, window_of(tail, head, 8 - before), width);
    }
    return may;
}

static uint8_t *pending_bytes(struct pending *pending)
{
    return (uint8_t *)(pending->states + pending->state_count);
}

static uint64_t resume(struct pending *pending, const struct list *list)
{
    if (!pending)
        return 0;
    for (uint32_t i = 0; i < pending->state_count; i++)
        if (pending->states[i].serial == list->serial)
            return pending->states[i].state;
    return edge_state_after(list->table.data, (struct text){pending_bytes(pending), pending->size});
}

/* Keeps the states, and at least the last `size` bytes of the two texts. The first is the
 * extension's own, if there is one. A short segment is added in place, so that it costs no more
 * than its size.
 */
static void keep_pending(struct segment *segment, struct extension *extension, struct text before,
                         struct text payload, uint32_t size, const struct list_state states[],
                         uint32_t state_count)
{
    uint32_t state_bytes = state_count * (uint32_t)sizeof *states;
    uint32_t head_bytes = (uint32_t)sizeof(struct pending) + state_bytes;
    struct pending *pending = extension ? (struct pending *)extension->data : NULL;
    if (pending && pending->state_count == state_count && pending->size <= 2 * size &&
        head_bytes + pending->size + payload.size <= extension->size) {
        memcpy(pending->states, states, state_bytes);
        memcpy(pending_bytes(pending) + pending->size, payload.bytes, payload.size);
        pending->size += payload.size;
        return;
    }
    uint8_t text[STRING_MAX_BYTES];
    edge_copy_end(text, size, before, payload);
    flow_drop_extension(segment->table, segment->flow, extension);
    extension = flow_add_extension(segment->table, segment->flow, EXTENSION_TAIL + segment->side,
                                   head_bytes + size + size / 8);
    if (!extension)
        return;
    pending = (struct pending *)extension->data;
    *pending = (struct pending){size, state_count};
    memcpy(mempcpy(pending->states, states, state_bytes), text, size);
}

static struct extension *pending_extension(const struct segment *segment)
{
    return flow_extension(segment->flow, EXTENSION_TAIL + segment->side);
}

/* As much of the stream's end as may be the start of a string. `tail` is a copy of the flow's. */
static struct text text_so_far(struct extension *extension, const uint64_t *tail)
{
    struct pending *pending = extension ? (struct pending *)extension->data : NULL;
    return pending ? (struct text){pending_bytes(pending), pending->size}
                   : (struct text){(const uint8_t *)(tail + 1) - (*tail & TAIL_SIZE),
                                   *tail & TAIL_SIZE};
}

/* Unless `is_crossed`, no string begins before the segment, and only its end is of interest. */
static void search_segment(struct segment *segment, uint64_t tail, uint32_t flags, bool is_crossed)
{
    const struct flow_plan *plan = segment->view->plan;
    struct extension *extension = pending_extension(segment);
    struct pending *pending = extension ? (struct pending *)extension->data : NULL;
    struct text before = text_so_far(extension, &tail);
    open_segment(segment);
    struct text payload = {segment->payload, segment->layers.payload_size};

    uint8_t last[LOOK_BACK_BYTES];
    uint32_t last_size =
        MIN(MIN(before.size + payload.size, edge_bytes_most(plan)), LOOK_BACK_BYTES);
    edge_copy_end(last, last_size, before, payload);
    struct payload whole = {segment->packet, segment->layers.payload,
                            segment->layers.payload + payload.size, 0};

    struct list_state states[MAX_RULES];
    uint32_t state_count = 0;
    uint32_t open_size = 0;
    for (unsigned i = 0; i < plan->string_table_count; i++) {
        const struct list *list = plan->string_lists[i];
        const struct table *table = plan->string_tables[i];
        uint64_t state = table->trie.slot_bits ? resume(pending, list) : 0;
        if (is_crossed)
            finds_add(&segment->pick->finds, list, edge_search(table, before, payload, &state),
                      NULL);
        if (table->trie.slot_bits) {
            if (state_depth(state) <= payload.size)
                state = flags & METADATA_OPEN_LONG ? trie_state_after(table, whole) : 0;
            states[state_count++] = (struct list_state){list->serial, state};
            open_size = MAX(open_size, state_depth(state));
        }
        if (text_ends_open(table, last, last_size))
            open_size = MAX(open_size, last_size);
    }
    if (open_size)
        keep_pending(segment, extension, before, payload, open_size, states, state_count);
    else
        flow_drop_extension(segment->table, segment->flow, extension);
}

static void add_to_text(struct segment *segment, const struct flow_metadata *metadata,
                        uint32_t flags)
{
    const struct flow_plan *plan = segment->view->plan;
    uint64_t *tail = &segment->flow->tails[segment->side];
    uint32_t edge = MIN(flags >> METADATA_SIZE_SHIFT, EDGE_BYTES);
    bool is_crossed = segment->flow->state & FLOW_HAS_EXTENSION << (EXTENSION_TAIL + segment->side);
    uint32_t joint = flags & ~METADATA_STARTS_PREFIX;
    if ((uint8_t)*tail >> TAIL_EPOCH_SHIFT != plan->epoch)
        joint |= METADATA_STARTS_PREFIX;
    if (joint & (METADATA_STARTS_PREFIX | METADATA_ENDS_PREFIX))
        for (unsigned i = 0; i < plan->string_table_count; i++)
            is_crossed |= may_cross(plan->string_tables[i], *tail, metadata->head, joint);
    if (is_crossed || (flags & (METADATA_OPEN | METADATA_OPEN_LONG)))
        search_segment(segment, *tail, flags, is_crossed);
    *tail = ((*tail >> 8 * edge | metadata->tail) & ~(uint64_t)UINT8_MAX) |
            MIN((*tail & TAIL_SIZE) + edge, EDGE_BYTES) |
            (flags & METADATA_STARTS_PREFIX ? 0 : plan->epoch << TAIL_EPOCH_SHIFT);
}

/* Has the stream go on at that sequence number, after those bytes. */
static void set_end(struct segment *segment, uint32_t sequence, struct text text)
{
    const struct flow_plan *plan = segment->view->plan;
    struct flow *flow = segment->flow;
    uint32_t edge = MIN(text.size, EDGE_BYTES);
    uint64_t tail = edge;
    memcpy((uint8_t *)(&tail + 1) - edge, text.bytes + text.size - edge, edge);
    flow->tails[segment->side] = tail;
    flow->next_sequences[segment->side] = sequence;
    flow->state |= FLOW_HAS_SEQUENCE << segment->side;
    flow_drop_extension(segment->table, flow, pending_extension(segment));
    bool is_open = false;
    for (unsigned i = 0; !is_open && text.size > EDGE_BYTES && i < plan->string_table_count; i++)
        is_open = text_ends_open(plan->string_tables[i], text.bytes, text.size) ||
                  edge_state_after(plan->string_tables[i], text);
    if (is_open)
        keep_pending(segment, NULL, text, (struct text){text.bytes, 0}, text.size,
                     &(struct list_state){0}, 0);
}

static void start_afresh(struct segment *segment, uint32_t sequence)
{
    struct flow *flow = segment->flow;
    flow_drop_extension(segment->table, flow,
                        flow_extension(flow, EXTENSION_ISLANDS + segment->side));
    flow->state &= ~(FLOW_ISLAND_IS_SHORT << segment->side);
    set_end(segment, sequence, NO_TEXT);
}

/* Returns false for a segment that a snaplen has cut, after which the gap would never be filled. */
static bool open_end(struct segment *segment, uint32_t start, struct stream_end *end)
{
    struct flow *flow = segment->flow;
    const struct gpucap_layers *layers = &segment->layers;
    open_segment(segment);
    end->table = segment->table;
    end->flow = flow;
    end->side = segment->side;
    end->is_known = flow->state & FLOW_HAS_SEQUENCE << segment->side;
    end->sequence = end->is_known ? flow->next_sequences[segment->side] : start;
    uint64_t tail = end->is_known ? flow->tails[segment->side] : 0;
    struct text before = text_so_far(pending_extension(segment), &tail);
    end->tail.size = MIN(before.size, edge_bytes_most(segment->view->plan));
    memcpy(end->tail.bytes, before.bytes + before.size - end->tail.size, end->tail.size);
    return layers->ip_count && layers->payload_size &&
           layers->ip[layers->ip_count - 1] + layers->ip_length <=
               segment->view->infos[segment->pick->index].size;
}

/* For a segment that does not simply go on from the one before. Returns whether it is done with;
 * if not, it now does go on from the stream's end. */
static bool take_unusual(struct segment *segment, uint32_t start, uint32_t size, bool is_syn)
{
    const struct flow *flow = segment->flow;
    const struct flow_plan *plan = segment->view->plan;
    bool is_known = flow->state & FLOW_HAS_SEQUENCE << segment->side;
    uint32_t next = flow->next_sequences[segment->side];
    bool is_beyond = !is_known || start - next < GAP_REACH_BYTES;
    bool goes_on = is_known && start == next;
    bool is_joined;
    if (!is_known) {
        is_joined = !is_syn && islands_can_begin(segment->table);
    } else if (flow->state & FLOW_HAS_EXTENSION << (EXTENSION_ISLANDS + segment->side)) {
        is_joined = is_beyond || next - start < GAP_REACH_BYTES;
    } else if (next - (start + size) < RESEND_WINDOW_BYTES) {
        return true;
    } else {
        is_joined = start + size - next < GAP_REACH_BYTES;
    }
    /* Each dropped packet leaves a gap, and the work of remembering it would drop more. */
    if (is_joined && is_beyond && !goes_on && segment->table->skips_gaps) {
        counter_add(&segment->table->counts[FLOWS_ABANDONED_GAPS], is_known);
        is_joined = false;
    }
    struct stream_end end;
    if (!is_joined || !open_end(segment, start, &end)) {
        if (!goes_on)
            start_afresh(segment, start);
        return false;
    }
    /* Beyond the end, the usual search does, which keeps the tries' states. */
    bool has_moved = islands_take(&end, plan, start,
                                  (struct text){segment->payload, segment->layers.payload_size},
                                  is_beyond ? NULL : &segment->pick->finds);
    if (is_beyond && !goes_on)
        set_end(segment, start, NO_TEXT);
    else if (!is_beyond && has_moved)
        set_end(segment, end.sequence, (struct text){end.tail.bytes, end.tail.size});
    return !is_beyond;
}

/* `packet` is as in struct unspent. */
static void confirm(struct segment *segment, uint64_t packet)
{
    const struct flow_plan *plan = segment->view->plan;
    struct pick *pick = segment->pick;
    struct extension *extension = flow_extension(segment->flow, EXTENSION_UNSPENT);
    uint64_t rules =
        pick->finds ? finds_rules(pick->finds, plan->lists) & plan->splitting
                    : unspent_recall((struct unspent *)extension->data, plan, packet, &pick->finds);
    if (!rules)
        return;
    pick->rules |= finds_confirm(plan->lists, segment->view, pick->index, rules, &pick->finds);
    flow_drop_extension(segment->table, segment->flow, extension);
    if ((rules &= ~pick->rules) &&
        (extension = flow_add_extension(segment->table, segment->flow, EXTENSION_UNSPENT,
                                        unspent_bytes(pick->finds))))
        unspent_fill((struct unspent *)extension->data, plan, packet, rules, pick->finds);
}

void cross_segment_take(struct flow_table *table, struct flow *flow, const struct block_view *view,
                        const struct flow_metadata *metadata, struct pick *pick)
{
    uint32_t flags = READ_ONCE(metadata->flags);
    uint32_t size = flags >> METADATA_SIZE_SHIFT;
    unsigned side = !!(flags & METADATA_REVERSED);
    uint32_t start = metadata->sequence + !!(flags & METADATA_SYN);
    uint32_t state = flow->state >> side & (FLOW_HAS_SEQUENCE | FLOW_ISLAND_IS_SHORT);
    struct segment segment;
    segment.table = table;
    segment.flow = flow;
    segment.view = view;
    segment.pick = pick;
    segment.side = side;
    if (!size) {
        if (!state)
            start_afresh(&segment, start);
        return;
    }
    if ((state == FLOW_HAS_SEQUENCE && start == flow->next_sequences[side]) ||
        !take_unusual(&segment, start, size, flags & METADATA_SYN)) {
        flow->next_sequences[side] = start + size;
        add_to_text(&segment, metadata, flags);
    }
    if (pick->finds || (flow->state & FLOW_HAS_EXTENSION << EXTENSION_UNSPENT))
        confirm(&segment, (uint64_t)start << 32 | size << 1 | side);
}
