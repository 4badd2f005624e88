/* Tells where a listed string may start, so that one which runs on into the next TCP segment is
 * not missed. It never overlooks such a place, and now and then names one in vain. */
#ifndef GPUCAP_DEVICE_PREFIXES_H
#define GPUCAP_DEVICE_PREFIXES_H

#include "lists/device/anchors.h"

/* `window` is little-endian. */
GPUCAP_INLINE int prefix_is_listed(OPEN_NET_GLOBAL const struct table *table, uint64_t window,
                                   uint32_t width)
{
    uint64_t hash =
        anchor_hash(anchor_cut(table->anchors.folded ? fold_word(window) : window, width), width);
    return filter_holds(table, table->prefixes.bloom_at, table->prefixes.hash_bits, hash);
}

/* Wherever a prefix is split, the bytes before that hold its first half, or those after it hold its
 * second. For that the halves share a byte, which is at this place. */
GPUCAP_INLINE uint32_t prefix_middle(uint32_t width)
{
    return (width - 1) / 2;
}

/* The half starts at the window's lowest byte, and `width` is the whole prefix's. */
GPUCAP_INLINE uint64_t half_hash(uint64_t window, uint32_t width, uint32_t is_second)
{
    uint32_t size = is_second ? width - prefix_middle(width) : prefix_middle(width) + 1;
    return table_hash(anchor_cut(window, size) << 8 | width << 1 | is_second);
}

GPUCAP_INLINE int half_is_listed(OPEN_NET_GLOBAL const struct table *table, uint64_t window,
                                 uint32_t width, uint32_t is_second)
{
    uint64_t hash = half_hash(table->anchors.folded ? fold_word(window) : window, width, is_second);
    return filter_holds(table, table->prefixes.halves_at, table->prefixes.hash_bits + 1, hash);
}

/* Whether a text may end with the first half or more of a prefix, but not all. Its last 7 bytes end
 * at the highest of `tail`. */
GPUCAP_INLINE int tail_may_start_prefix(OPEN_NET_GLOBAL const struct table *table, uint64_t tail)
{
    int may = 0;
    for (uint32_t width = 2; width <= ANCHOR_BYTES; width++)
        if (table->prefixes.widths >> (width - 1) & 1)
            for (uint32_t before = prefix_middle(width) + 1; before < width; before++)
                may |= half_is_listed(table, tail >> 8 * (8 - before), width, 0);
    return may;
}

/* Whether a text may start with the second half or more of a prefix, but not all. */
GPUCAP_INLINE int head_may_end_prefix(OPEN_NET_GLOBAL const struct table *table, uint64_t head)
{
    int may = 0;
    for (uint32_t width = 2; width <= ANCHOR_BYTES; width++)
        if (table->prefixes.widths >> (width - 1) & 1)
            for (uint32_t at = 0; at < prefix_middle(width); at++)
                may |= half_is_listed(table, head >> 8 * at, width, 1);
    return may;
}

/* Whether the text may end with 8 or more of a string's bytes, but not all. From SHORT_STRING_BYTES
 * on, that is for the trie to say. */
GPUCAP_INLINE int text_ends_open(OPEN_NET_GLOBAL const struct table *table,
                                 OPEN_NET_GLOBAL const uint8_t *text, uint32_t size)
{
    uint32_t longest = table->prefixes.longest;
    longest = longest < SHORT_STRING_BYTES ? longest : SHORT_STRING_BYTES;
    uint32_t first = size < longest ? 0 : size - longest + 1;
    uint64_t window = 0;
    int is_open = 0;
    for (uint32_t at = first; at < size && longest > ANCHOR_BYTES; at++) {
        window = window >> 8 | (uint64_t)text[at] << 56;
        /* So many windows would pass one filter by chance in a text in a hundred. */
        if (at - first >= ANCHOR_BYTES - 1 && prefix_is_listed(table, window, ANCHOR_BYTES))
            is_open |=
                half_is_listed(table, window >> 8 * prefix_middle(ANCHOR_BYTES), ANCHOR_BYTES, 1);
    }
    return is_open;
}

GPUCAP_INLINE uint64_t piece_hash(uint64_t first, uint64_t second)
{
    return table_hash(table_hash(first) ^ second);
}

/* Whether the payload may end with SHORT_STRING_BYTES or more of a long string. */
GPUCAP_INLINE int payload_may_end_in_long(OPEN_NET_GLOBAL const struct table *table,
                                          struct payload payload)
{
    int may = 0;
    for (uint32_t end = payload.end;
         end + 8 > payload.end && end >= payload.start + SHORT_STRING_BYTES; end--)
        may |= filter_holds(table, table->prefixes.pieces_at, table->prefixes.piece_bits,
                            piece_hash(payload_window(table, payload, end - 16),
                                       payload_window(table, payload, end - 8)));
    return may;
}

#endif
