/* Decodes strings, and gives each the anchor that the fewest others share. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lists/anchors.h"
#include "lists/literals.h"
#include "lists/prefixes.h"
#include "lists/trie.h"

#define WINDOW_STEP 4
#define LOOK_AHEAD 4
#define CENSUS_BITS_MOST 26

/* Returns what is wrong with the text, or NULL. */
static const char *decode(const char *text, size_t size, bool fold, char *to, uint32_t *decoded)
{
    *decoded = 0;
    for (const char *end = text + size; text < end; text++) {
        uint8_t byte = (uint8_t)*text;
        if (byte == '\\' && end - text > 3 && text[1] == 'x' && isxdigit((uint8_t)text[2]) &&
            isxdigit((uint8_t)text[3])) {
            byte = (uint8_t)strtoul((char[]){text[2], text[3], '\0'}, NULL, 16);
            text += 3;
        } else if (byte == '\\' && (++text == end || *text != '\\')) {
            return "has a backslash that starts neither \\xNN nor \\\\";
        }
        to[(*decoded)++] = (char)(fold ? fold_byte(byte) : byte);
    }
    return *decoded > STRING_MAX_BYTES
               ? "is longer than the limit of " TEXT_OF(STRING_MAX_BYTES) " bytes"
               : NULL;
}

/* Counts windows by their hash, so some counts are a little too high. */
struct census {
    uint8_t *counts;
    uint32_t bits;
    const char *pool;
};

static uint32_t window_count(const struct member *member)
{
    if (member->size < ANCHOR_BYTES)
        return 0;
    return (member->size - ANCHOR_BYTES + WINDOW_STEP - 1) / WINDOW_STEP + 1;
}

/* The windows cover every byte: a long string may have only one that sets it apart. */
static uint32_t window_offset(const struct member *member, uint32_t number)
{
    return MIN(number * WINDOW_STEP, member->size - ANCHOR_BYTES);
}

static uint64_t numbered_window(const struct census *census, const struct member *member,
                                uint32_t number)
{
    uint64_t window;
    memcpy(&window, census->pool + member->at + window_offset(member, number), sizeof window);
    return window;
}

static uint8_t *count_of(const struct census *census, uint64_t window)
{
    return &census->counts[table_hash(window) >> (64 - census->bits)];
}

/* The counts are too many for any cache. */
static void prefetch_counts(const struct census *census, const struct anchored *item,
                            const struct anchored *end)
{
    for (uint32_t i = 0; end - item > LOOK_AHEAD && i < window_count(&item[LOOK_AHEAD].member); i++)
        __builtin_prefetch(count_of(census, numbered_window(census, &item[LOOK_AHEAD].member, i)));
}

/* Traffic is full of runs of a few values, such as zeros and spaces, whatever the list has. */
static unsigned monotony(uint64_t window)
{
    unsigned repeats = 0;
    for (unsigned shift = 0; shift < 56; shift += 8)
        repeats += (uint8_t)(window >> shift) == (uint8_t)(window >> (shift + 8));
    return repeats > 2 ? repeats * repeats : 0;
}

static void choose_anchor(const struct census *census, struct anchored *item)
{
    unsigned least = UINT32_MAX;
    for (uint32_t i = 0; i < window_count(&item->member); i++) {
        uint64_t window = numbered_window(census, &item->member, i);
        unsigned cost = *count_of(census, window) + monotony(window);
        if (cost < least) {
            least = cost;
            item->offset = (uint16_t)window_offset(&item->member, i);
        }
    }
    item->width = (uint8_t)MIN(item->member.size, ANCHOR_BYTES);
    memcpy(&item->anchor, census->pool + item->member.at + item->offset, item->width);
}

static void choose_anchors(struct anchored items[], size_t count, struct bytes pool)
{
    struct census census = {NULL, MIN(bits_for(MAX(pool.size, MIB)), CENSUS_BITS_MOST), pool.data};
    census.counts = must(calloc((size_t)1 << census.bits, 1));
    for (const struct anchored *item = items; item < items + count; item++) {
        prefetch_counts(&census, item, items + count);
        for (uint32_t i = 0; i < window_count(&item->member); i++) {
            uint8_t *seen = count_of(&census, numbered_window(&census, &item->member, i));
            *seen += *seen < UINT8_MAX;
        }
    }
    for (struct anchored *item = items; item < items + count; item++) {
        prefetch_counts(&census, item, items + count);
        choose_anchor(&census, item);
    }
    free(census.counts);
}

/* Leaves of each long string the part that starts at its anchor, or else its end. */
static void cut_to_excerpts(struct anchored items[], size_t count)
{
    for (struct anchored *item = items; item < items + count; item++) {
        if (item->member.size <= SHORT_STRING_BYTES)
            continue;
        uint16_t start = (uint16_t)MIN(item->offset, item->member.size - SHORT_STRING_BYTES);
        item->member.at += start;
        item->member.size = SHORT_STRING_BYTES;
        item->offset -= start;
        item->is_excerpt = true;
    }
}

static int decode_all(const struct table_builder *builder, struct anchored items[],
                      struct bytes *pool, struct error *error)
{
    const struct lines *lines = builder->lines;
    FOR_EACH_LINE (lines) {
        struct member *member = &items[line - lines->items].member;
        *member = (struct member){.at = (uint32_t)pool->size, .entry = line_entry(lines, line)};
        const char *complaint = decode(line_text(lines, line), line->size, builder->nocase,
                                       pool->data + pool->size, &member->size);
        if (complaint)
            return line_refuse(lines, line, complaint, error);
        pool->size += member->size;
    }
    return 0;
}

int strings_build(struct table_builder *builder, struct error *error)
{
    size_t count = builder->lines->count;
    struct anchored *items = must(calloc(count + 1, sizeof *items));
    struct bytes pool = {must(malloc(builder->lines->size + 1)), 0};
    uint32_t long_count = 0;
    int result = decode_all(builder, items, &pool, error);
    if (result == 0) {
        prefixes_add(builder, items, count, pool.data);
        choose_anchors(items, count, pool);
        result = literals_add(builder, items, count, pool.data, error);
    }
    if (result == 0) {
        builder->table->anchors.folded = builder->nocase;
        long_count = trie_add_strings(builder, items, count);
        cut_to_excerpts(items, count);
        anchors_build(builder, items, count, pool, MEMBERS_STRINGS);
    }
    free(items);
    free(pool.data);
    return result || trie_build(builder, long_count, error) ? -1 : 0;
}
