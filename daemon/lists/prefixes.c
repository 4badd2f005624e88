#include "lists/prefixes.h"

#include <string.h>

#include "lists/device/prefixes.h"

#define BITS_LEAST 11

static void add_to_filter(struct table_builder *builder, uint64_t filter_at, unsigned hash_bits,
                          uint64_t hash)
{
    BUILDER_AT(uint64_t, builder, filter_at)[hash >> (64 - hash_bits)] |= bloom_bits(hash);
}

/* For the strings that are in the trie. */
static void add_pieces(struct table_builder *builder, struct prefixes *prefixes,
                       const struct anchored items[], size_t count, const char *pool)
{
    size_t piece_count = 0;
    for (const struct anchored *item = items; item < items + count; item++)
        if (item->member.size > SHORT_STRING_BYTES)
            piece_count += (item->member.size - SHORT_STRING_BYTES) / 8 + 1;
    prefixes->piece_bits = MAX(bits_for(piece_count / 2), BITS_LEAST);
    prefixes->pieces_at = builder_add(builder, NULL, sizeof(uint64_t) << prefixes->piece_bits);
    for (const struct anchored *item = items; item < items + count; item++) {
        uint32_t size = item->member.size;
        for (uint32_t end = SHORT_STRING_BYTES; size > SHORT_STRING_BYTES && end <= size;
             end += 8) {
            uint64_t words[2];
            memcpy(words, pool + item->member.at + end - sizeof words, sizeof words);
            add_to_filter(builder, prefixes->pieces_at, prefixes->piece_bits,
                          piece_hash(words[0], words[1]));
        }
    }
}

void prefixes_add(struct table_builder *builder, const struct anchored items[], size_t count,
                  const char *pool)
{
    struct prefixes prefixes = {.hash_bits = MAX(bits_for(count / 2), BITS_LEAST)};
    prefixes.bloom_at = builder_add(builder, NULL, sizeof(uint64_t) << prefixes.hash_bits);
    prefixes.halves_at = builder_add(builder, NULL, sizeof(uint64_t) << (prefixes.hash_bits + 1));
    for (const struct anchored *item = items; item < items + count; item++) {
        uint32_t width = MIN(item->member.size, ANCHOR_BYTES);
        uint64_t prefix = 0;
        memcpy(&prefix, pool + item->member.at, width);
        add_to_filter(builder, prefixes.bloom_at, prefixes.hash_bits, anchor_hash(prefix, width));
        add_to_filter(builder, prefixes.halves_at, prefixes.hash_bits + 1,
                      half_hash(prefix, width, 0));
        add_to_filter(builder, prefixes.halves_at, prefixes.hash_bits + 1,
                      half_hash(prefix >> 8 * prefix_middle(width), width, 1));
        prefixes.widths |= 1u << width >> 1;
        prefixes.longest = MAX(prefixes.longest, item->member.size);
    }
    add_pieces(builder, &prefixes, items, count, pool);
    builder->table->prefixes = prefixes;
}
