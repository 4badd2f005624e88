/* Turns addresses, prefixes and ranges into stretches. Where entries overlap, the narrowest wins.
 * An exception competes only with the entries of its own file. */
#include <stdlib.h>
#include <string.h>

#include "lists/builder.h"
#include "lists/feed/entry.h"

#define INDEX_BITS_MOST 22
#define PILE_BITS_MOST 18

struct range {
    address_value first;
    address_value last;
    uint32_t entry;
    uint16_t heap; /* 0, unless its file has exceptions */
    uint8_t bits;
    bool is_exception;
} __attribute__((packed));

static int compare_ranges(const void *one, const void *other)
{
    const struct range *a = one;
    const struct range *b = other;
    return (a->first > b->first) - (a->first < b->first);
}

static size_t pile_of(const struct range *range, unsigned top_bits)
{
    return (size_t)(range->bits == 128) << top_bits |
           (size_t)(range->first >> (range->bits - top_bits));
}

/* IPv4 first. Dealing them out by their top bits leaves qsort little to do. It frees `ranges`. */
static struct range *sort_ranges(struct range *ranges, size_t count)
{
    unsigned top_bits = MIN(MAX(bits_for(count), 1), PILE_BITS_MOST);
    size_t pile_count = (size_t)2 << top_bits;
    uint32_t *ends = must(calloc(pile_count + 1, sizeof *ends));
    struct range *sorted = must(calloc(count + 1, sizeof *sorted));
    for (size_t i = 0; i < count; i++)
        ends[pile_of(&ranges[i], top_bits) + 1]++;
    for (size_t pile = 1; pile < pile_count; pile++)
        ends[pile] += ends[pile - 1];
    for (size_t i = 0; i < count; i++)
        sorted[ends[pile_of(&ranges[i], top_bits)]++] = ranges[i];
    for (size_t pile = 0, start = 0; pile < pile_count; start = ends[pile++])
        qsort(sorted + start, ends[pile] - start, sizeof *sorted, compare_ranges);
    free(ends);
    free(ranges);
    return sorted;
}

/* A heap of the ranges that a sweep has entered, with the narrowest on top. */
struct heap {
    const struct range **items;
    size_t count;
    size_t capacity;
};

static bool is_narrower(const struct range *one, const struct range *other)
{
    address_value width = one->last - one->first;
    address_value other_width = other->last - other->first;
    if (width != other_width)
        return width < other_width;
    return one->is_exception != other->is_exception ? one->is_exception : one->entry < other->entry;
}

static void heap_push(struct heap *heap, const struct range *range)
{
    if (heap->count == heap->capacity) {
        heap->capacity = 2 * heap->count + 1;
        heap->items = must(reallocarray(heap->items, heap->capacity, sizeof *heap->items));
    }
    size_t at = heap->count++;
    for (; at && is_narrower(range, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = range;
}

static void heap_pop(struct heap *heap)
{
    const struct range *range = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && is_narrower(heap->items[child + 1], heap->items[child]);
        if (!is_narrower(heap->items[child], range))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = range;
}

/* Returns the entry that has the address, or 0. It lowers `last` to where that may end. */
static uint32_t entry_at(struct heap heaps[], size_t heap_count, address_value at,
                         address_value *last)
{
    const struct range *best = NULL;
    for (struct heap *heap = heaps; heap < heaps + heap_count; heap++) {
        while (heap->count && heap->items[0]->last < at)
            heap_pop(heap);
        if (!heap->count)
            continue;
        const struct range *top = heap->items[0];
        *last = MIN(*last, top->last);
        if (!top->is_exception && (!best || is_narrower(top, best)))
            best = top;
    }
    return best ? best->entry : 0;
}

/* Returns how many stretches the sorted ranges make: at most twice as many, and one. */
static size_t sweep(const struct range ranges[], size_t count, unsigned bits, uint32_t starts[],
                    uint32_t entries[])
{
    struct heap heaps[1 + LIST_MAX_FILES] = {0};
    size_t heap_count = 0;
    size_t made = 0;
    size_t next = 0;
    for (address_value at = 0;;) {
        for (; next < count && ranges[next].first == at; next++) {
            heap_push(&heaps[ranges[next].heap], &ranges[next]);
            heap_count = MAX(heap_count, ranges[next].heap + 1u);
        }
        address_value last = next < count ? ranges[next].first - 1 : address_ones(bits);
        uint32_t entry = entry_at(heaps, heap_count, at, &last);
        if (!made || entries[made - 1] != entry) {
            entries[made++] = entry;
            for (unsigned shift = bits; shift; shift -= 32)
                *starts++ = (uint32_t)(at >> (shift - 32));
        }
        if (last == address_ones(bits))
            break;
        at = last + 1;
    }
    for (size_t i = 0; i < heap_count; i++)
        free(heaps[i].items);
    return made;
}

static struct stretches add_stretches(struct table_builder *builder, const struct range ranges[],
                                      size_t range_count, unsigned bits)
{
    size_t words = bits / 32;
    uint32_t *starts = must(calloc(2 * range_count + 1, words * sizeof *starts));
    uint32_t *entries = must(calloc(2 * range_count + 1, sizeof *entries));
    size_t count = sweep(ranges, range_count, bits, starts, entries);
    struct stretches stretches = {.index_bits = MIN(bits_for(count), INDEX_BITS_MOST)};
    size_t tops = (size_t)1 << stretches.index_bits;
    stretches.starts_at = builder_add(builder, starts, count * words * sizeof *starts);
    stretches.entries_at = builder_add(builder, entries, count * sizeof *entries);
    stretches.index_at = builder_add(builder, NULL, (tops + 1) * sizeof(uint32_t));
    for (uint32_t top = 0, below = 0; top <= tops; top++) {
        while (below < count && starts[below * words] >> (32 - stretches.index_bits) < top)
            below++;
        BUILDER_AT(uint32_t, builder, stretches.index_at)[top] = below;
    }
    free(starts);
    free(entries);
    return stretches;
}

int addresses_build(struct table_builder *builder, struct error *error)
{
    const struct lines *lines = builder->lines;
    struct range *ranges = must(calloc(lines->count + 1, sizeof *ranges));
    size_t count = 0;
    size_t ipv4_count = 0;
    uint16_t heap_of_file[LIST_MAX_FILES] = {0};
    uint16_t last_heap = 0;
    FOR_EACH_LINE (lines)
        if (line->kind == ENTRY_EXCEPTION && !heap_of_file[line->file])
            heap_of_file[line->file] = ++last_heap;
    FOR_EACH_LINE (lines) {
        char text[LIST_LINE_MAX_BYTES + 1];
        struct address_range range;
        if (entry_subject(line_span(lines, line), line->kind) != ENTRY_ADDRESS)
            continue;
        hosts_normalise(line_span(lines, line), text);
        const char *complaint = hosts_parse_range(text, &range);
        if (complaint) {
            free(ranges);
            return line_refuse(lines, line, complaint, error);
        }
        ranges[count++] = (struct range){range.first,
                                         range.last,
                                         line_entry(lines, line),
                                         heap_of_file[line->file],
                                         (uint8_t)range.bits,
                                         line->kind == ENTRY_EXCEPTION};
        ipv4_count += range.bits == 32;
    }
    ranges = sort_ranges(ranges, count);
    struct stretches ipv4 = add_stretches(builder, ranges, ipv4_count, 32);
    struct stretches ipv6 = add_stretches(builder, ranges + ipv4_count, count - ipv4_count, 128);
    builder->table->ipv4 = ipv4;
    builder->table->ipv6 = ipv6;
    free(ranges);
    return keys_build(builder, error);
}
