#include "flow/seam.h"

#include <stdlib.h>

#include "flow/device/marker.h"
#include "lists/device/domains.h"
#include "lists/draft.h"

#define HELLO_MAX_BYTES (TLS_RECORD_HEADER_BYTES + 16 * KIB)
#define TAIL_SIZE 0xff

struct segment {
    struct flow_table *table;
    struct flow *flow;
    const struct span *span;
    struct pick *pick;
    unsigned side;

    /* Only once it has been opened. */
    const uint8_t *packet;
    struct gpucap_layers layers;
    const uint8_t *payload;
};

static void open_segment(struct segment *segment)
{
    struct packet packet = span_packet(segment->span, segment->pick->index);
    gpucap_parse(packet.data, packet.size, segment->span->link_type, &segment->layers);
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
    struct piece *piece = flow_add_piece(segment->table, segment->flow, kind + segment->side, size);
    if (piece)
        memcpy(piece->data, bytes, size);
}

/* Moves a piece's bytes to `to`, and returns how many. */
static uint32_t take_back(struct segment *segment, unsigned kind, uint8_t *to)
{
    struct piece *piece = flow_piece(segment->flow, kind + segment->side);
    uint32_t size = piece ? piece->size : 0;
    if (piece && to)
        memcpy(to, piece->data, size);
    flow_drop_piece(segment->table, segment->flow, piece);
    return size;
}

static void add_to_hello(struct segment *segment)
{
    uint8_t text[HELLO_MAX_BYTES];
    struct name name;
    open_segment(segment);
    uint32_t size = take_back(segment, PIECE_HELLO, text);
    uint32_t more = MIN(segment->layers.payload_size, sizeof text - size);
    memcpy(text + size, segment->payload, more);
    size += more;
    const struct list *list;
    if (tls_name(text, size, &name))
        for (unsigned use = 0; (list = next_list(segment->span->plan, LIST_DOMAINS, &use));)
            note_find(segment, list, name_find(list->table.data, &name));
    else if (size && size < sizeof text && hello_is_unfinished(text, size))
        keep(segment, PIECE_HELLO, text, size);
}

/* Whether a string may start in the tail and go on into the head. */
static bool may_cross(const struct table *table, uint64_t tail, uint64_t head, uint32_t head_size)
{
    bool may = false;
    for (uint32_t before = tail & TAIL_SIZE; before; before--) {
        uint64_t window = window_of(tail, head, 8 - before);
        uint64_t widths = table->openings.widths & bits_below(before + head_size);
        for (widths &= ~bits_below(before); widths;)
            may |= opening_is_listed(table, window, take_lowest_bit(&widths) + 1);
    }
    return may;
}

static void search_seam(struct segment *segment, uint64_t tail)
{
    const struct flow_plan *plan = segment->span->plan;
    uint8_t text[2 * STRING_MAX_BYTES + PAYLOAD_OVERREAD_BYTES] __attribute__((aligned(8)));
    open_segment(segment);
    uint32_t seam = take_back(segment, PIECE_TAIL, text);
    for (uint32_t left = seam ? 0 : tail & TAIL_SIZE; left; left--)
        text[seam++] = (uint8_t)(tail >> 8 * (8 - left));
    uint32_t size = segment->layers.payload_size;
    uint32_t most = MAX(plan->longest_string, 1) - 1;
    uint32_t end = seam + MIN(size, most);
    memset(mempcpy(text + seam, segment->payload, end - seam), 0, PAYLOAD_OVERREAD_BYTES);

    const uint8_t *last =
        size > most ? segment->payload + size - most : text + end - MIN(end, most);
    bool is_open = false;
    const struct list *list;
    for (unsigned use = 0; (list = next_list(plan, LIST_STRINGS, &use));) {
        const struct table *table = list->table.data;
        if (seam)
            note_find(segment, list,
                      anchors_find(table, (struct payload){text, 0, end, seam}, 0, 1));
        is_open |= text_ends_open(table, last, MIN(end, most));
    }
    if (is_open)
        keep(segment, PIECE_TAIL, last, MIN(end, most));
}

static void add_to_text(struct segment *segment, const struct flow_mark *mark, uint32_t flags)
{
    const struct flow_plan *plan = segment->span->plan;
    uint64_t *tail = &segment->flow->tails[segment->side];
    uint32_t edge = MIN(flags >> MARK_SIZE_SHIFT, EDGE_BYTES);
    bool needs_packet = (flags & MARK_OPEN) ||
                        (segment->flow->state & FLOW_HAS_PIECE << (PIECE_TAIL + segment->side));
    for (unsigned i = 0; i < plan->string_table_count; i++)
        needs_packet |= may_cross(plan->string_tables[i], *tail, mark->head, edge);
    if (needs_packet)
        search_seam(segment, *tail);
    *tail = ((*tail >> 8 * edge | mark->tail) & ~(uint64_t)TAIL_SIZE) |
            MIN((*tail & TAIL_SIZE) + edge, EDGE_BYTES);
}

/* A rule's other lists must hold the packet itself, and no back end has said whether they do. */
static uint64_t confirm(const struct segment *segment)
{
    static pthread_mutex_t searchers = PTHREAD_MUTEX_INITIALIZER;
    const struct list_set *set = segment->span->plan->lists;
    uint64_t rules = 0;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++)
        rules |= finds_entry(segment->pick->finds, use->list) ? use->rules : 0;
    rules &= segment->span->plan->splitting & segment->span->expressed[segment->pick->index];
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        struct list *list = use->list;
        if (!(rules & use->rules) || finds_entry(segment->pick->finds, list))
            continue;
        pthread_mutex_lock(&searchers);
        if (!search(&list->searcher, list->kind, list->table.data, segment->packet,
                    &segment->layers))
            rules &= ~use->rules;
        pthread_mutex_unlock(&searchers);
    }
    return rules;
}

void seam_take(struct flow_table *table, struct flow *flow, const struct span *span,
               const struct flow_mark *mark, struct pick *pick)
{
    uint32_t flags = READ_ONCE(mark->flags);
    uint32_t size = flags >> MARK_SIZE_SHIFT;
    unsigned side = !!(flags & MARK_REVERSED);
    uint32_t start = mark->sequence + !!(flags & MARK_SYN);
    bool has_sequence = flow->state & FLOW_HAS_SEQUENCE << side;
    if (!size ||
        (has_sequence && flow->next_sequences[side] - (start + size) < RESEND_WINDOW_BYTES))
        return;

    struct segment segment;
    segment.table = table;
    segment.flow = flow;
    segment.span = span;
    segment.pick = pick;
    segment.side = side;
    segment.packet = NULL;
    if (!has_sequence || start != flow->next_sequences[side]) {
        take_back(&segment, PIECE_TAIL, NULL);
        take_back(&segment, PIECE_HELLO, NULL);
        flow->tails[side] = 0;
    }
    flow->state |= FLOW_HAS_SEQUENCE << side;
    flow->next_sequences[side] = start + size;
    if ((flags & MARK_HELLO) || (flow->state & FLOW_HAS_PIECE << (PIECE_HELLO + side)))
        add_to_hello(&segment);
    if (span->plan->string_table_count)
        add_to_text(&segment, mark, flags);
    if (pick->finds)
        pick->rules |= confirm(&segment);
}
