#include "flow/cross_segment.h"

#include <assert.h>
#include <stdlib.h>

#include "flow/device/describe.h"
#include "lists/builder.h"
#include "lists/device/domains.h"
#include "lists/device/trie.h"

#define HELLO_MAX_BYTES (TLS_RECORD_HEADER_BYTES + 16 * KIB)
/* The lowest byte of a flow's tail has its size. Above that is the epoch of the plan whose lists
 * have no prefix that may start there, or 0. */
#define TAIL_SIZE 7
#define TAIL_EPOCH_SHIFT 3
static_assert(EDGE_BYTES <= TAIL_SIZE && PLAN_EPOCHS << TAIL_EPOCH_SHIFT <= UINT8_MAX, "they fit");
/* What a search needs of the bytes before a boundary, beside the trie's state. */
#define LOOK_BACK_BYTES (SHORT_STRING_BYTES - 1)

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

struct text {
    const uint8_t *bytes;
    uint32_t size;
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

static void note_find(struct segment *segment, const struct list *list, uint32_t entry)
{
    if (!entry)
        return;
    struct find *find = must(malloc(sizeof *find));
    *find = (struct find){list, entry, segment->pick->finds};
    segment->pick->finds = find;
}

/* The next list of that kind which a splitting rule has, from `*use` on. */
static const struct list *next_list(const struct flow_plan *plan, enum list_kind kind,
                                    unsigned *use)
{
    while (*use < plan->lists->count) {
        const struct list_use *each = &plan->lists->uses[(*use)++];
        if (each->list->kind == kind && (each->rules & plan->splitting))
            return each->list;
    }
    return NULL;
}

static void keep(struct segment *segment, unsigned kind, const uint8_t *bytes, uint32_t size)
{
    struct extension *extension =
        flow_add_extension(segment->table, segment->flow, kind + segment->side, size);
    if (extension)
        memcpy(extension->data, bytes, size);
}

/* Moves an extension's bytes to `to`, and returns how many. */
static uint32_t take_back(struct segment *segment, unsigned kind, uint8_t *to)
{
    struct extension *extension = flow_extension(segment->flow, kind + segment->side);
    uint32_t size = extension ? extension->size : 0;
    if (extension && to)
        memcpy(to, extension->data, size);
    flow_drop_extension(segment->table, segment->flow, extension);
    return size;
}

static void add_to_hello(struct segment *segment)
{
    uint8_t text[HELLO_MAX_BYTES];
    struct name name;
    open_segment(segment);
    uint32_t size = take_back(segment, EXTENSION_HELLO, text);
    uint32_t more = MIN(segment->layers.payload_size, sizeof text - size);
    memcpy(text + size, segment->payload, more);
    size += more;
    const struct list *list;
    if (tls_name(text, size, &name))
        for (unsigned use = 0; (list = next_list(segment->view->plan, LIST_DOMAINS, &use));)
            note_find(segment, list, name_find(list->table.data, &name));
    else if (size && size < sizeof text && hello_is_unfinished(text, size))
        keep(segment, EXTENSION_HELLO, text, size);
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

/* Copies the last `size` bytes of two texts in a row. */
static void copy_end(uint8_t *to, uint32_t size, struct text one, struct text other)
{
    uint32_t later = MIN(size, other.size);
    to = mempcpy(to, one.bytes + one.size - (size - later), size - later);
    memcpy(to, other.bytes + other.size - later, later);
}

/* For a text that is not in a block. */
static uint64_t state_after(const struct table *table, struct text text)
{
    uint8_t copy[STRING_MAX_BYTES + PAYLOAD_OVERREAD_BYTES] __attribute__((aligned(8)));
    uint32_t size = MIN(text.size, table->prefixes.longest - 1);
    memset(mempcpy(copy, text.bytes + text.size - size, size), 0, PAYLOAD_OVERREAD_BYTES);
    return trie_state_after(table, (struct payload){copy, 0, size, 0});
}

static uint64_t resume(struct pending *pending, const struct list *list)
{
    if (!pending)
        return 0;
    for (uint32_t i = 0; i < pending->state_count; i++)
        if (pending->states[i].serial == list->serial)
            return pending->states[i].state;
    return state_after(list->table.data, (struct text){pending_bytes(pending), pending->size});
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
    copy_end(text, size, before, payload);
    flow_drop_extension(segment->table, segment->flow, extension);
    extension = flow_add_extension(segment->table, segment->flow, EXTENSION_TAIL + segment->side,
                                   head_bytes + size + size / 8);
    if (!extension)
        return;
    pending = (struct pending *)extension->data;
    *pending = (struct pending){size, state_count};
    memcpy(mempcpy(pending->states, states, state_bytes), text, size);
}

/* Unless `is_crossed`, no string begins before the segment, and only its end is of interest. */
static void search_segment(struct segment *segment, uint64_t tail, uint32_t flags, bool is_crossed)
{
    const struct flow_plan *plan = segment->view->plan;
    struct extension *extension = flow_extension(segment->flow, EXTENSION_TAIL + segment->side);
    struct pending *pending = extension ? (struct pending *)extension->data : NULL;
    struct text before = {(const uint8_t *)(&tail + 1) - (tail & TAIL_SIZE), tail & TAIL_SIZE};
    if (pending)
        before = (struct text){pending_bytes(pending), pending->size};
    open_segment(segment);
    struct text payload = {segment->payload, segment->layers.payload_size};

    uint8_t text[LOOK_BACK_BYTES + STRING_MAX_BYTES + PAYLOAD_OVERREAD_BYTES]
        __attribute__((aligned(8)));
    uint32_t most = MAX(plan->longest_string, 1) - 1;
    uint32_t boundary = MIN(before.size, LOOK_BACK_BYTES);
    uint32_t end = boundary + MIN(payload.size, most);
    if (is_crossed) {
        copy_end(text, end, before, (struct text){payload.bytes, end - boundary});
        memset(text + end, 0, PAYLOAD_OVERREAD_BYTES);
    }
    uint8_t last[LOOK_BACK_BYTES];
    uint32_t last_size = MIN(MIN(end, most), LOOK_BACK_BYTES);
    copy_end(last, last_size, before, payload);
    struct payload whole = {segment->packet, segment->layers.payload,
                            segment->layers.payload + payload.size, 0};

    struct list_state states[MAX_RULES];
    uint32_t state_count = 0;
    uint32_t open_size = 0;
    const struct list *list;
    for (unsigned use = 0; (list = next_list(plan, LIST_STRINGS, &use));) {
        const struct table *table = list->table.data;
        uint64_t state = table->trie.slot_bits ? resume(pending, list) : 0;
        if (is_crossed)
            note_find(segment, list,
                      search_across(table, (struct payload){text, 0, end, boundary}, &state));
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

/* A rule's other lists must hold the packet itself, and no back end has said whether they do. */
static uint64_t confirm(struct segment *segment)
{
    const struct list_set *set = segment->view->plan->lists;
    uint64_t rules = 0;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        rules |= finds_entry(segment->pick->finds, use->list) ? use->rules : 0;
    rules &= segment->view->plan->splitting & segment->view->expressed[segment->pick->index];
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        if (!(rules & use->rules) || finds_entry(segment->pick->finds, use->list))
            continue;
        uint32_t entry = list_search(use->list, segment->packet, &segment->layers);
        note_find(segment, use->list, entry);
        rules &= entry ? UINT64_MAX : ~use->rules;
    }
    return rules;
}

void cross_segment_take(struct flow_table *table, struct flow *flow, const struct block_view *view,
                        const struct flow_metadata *metadata, struct pick *pick)
{
    uint32_t flags = READ_ONCE(metadata->flags);
    uint32_t size = flags >> METADATA_SIZE_SHIFT;
    unsigned side = !!(flags & METADATA_REVERSED);
    uint32_t start = metadata->sequence + !!(flags & METADATA_SYN);
    bool has_sequence = flow->state & FLOW_HAS_SEQUENCE << side;
    if (!size ||
        (has_sequence && flow->next_sequences[side] - (start + size) < RESEND_WINDOW_BYTES))
        return;

    struct segment segment;
    segment.table = table;
    segment.flow = flow;
    segment.view = view;
    segment.pick = pick;
    segment.side = side;
    segment.packet = NULL;
    if (!has_sequence || start != flow->next_sequences[side]) {
        take_back(&segment, EXTENSION_TAIL, NULL);
        take_back(&segment, EXTENSION_HELLO, NULL);
        flow->tails[side] = 0;
    }
    flow->state |= FLOW_HAS_SEQUENCE << side;
    flow->next_sequences[side] = start + size;
    if ((flags & METADATA_HELLO) || (flow->state & FLOW_HAS_EXTENSION << (EXTENSION_HELLO + side)))
        add_to_hello(&segment);
    if (view->plan->string_table_count)
        add_to_text(&segment, metadata, flags);
    if (pick->finds)
        pick->rules |= confirm(&segment);
}
