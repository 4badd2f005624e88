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
    uint64_t word = TABLE_AT(uint64_t, table,
                             table->prefixes.bloom_at)[hash >> (64 - table->prefixes.hash_bits)];
    return !(bloom_bits(hash) & ~word);
}

/* Whether the text may end with 8 or more of a string's bytes, but not all. */
GPUCAP_INLINE int text_ends_open(OPEN_NET_GLOBAL const struct table *table,
                                 OPEN_NET_GLOBAL const uint8_t *text, uint32_t size)
{
    uint32_t longest = table->prefixes.longest;
    uint32_t first = size < longest ? 0 : size - longest + 1;
    uint64_t window = 0;
    int is_open = 0;
    for (uint32_t at = first; at < size && longest > ANCHOR_BYTES; at++) {
        window = window >> 8 | (uint64_t)text[at] << 56;
        if (at - first >= ANCHOR_BYTES - 1)
            is_open |= prefix_is_listed(table, window, ANCHOR_BYTES);
    }
    return is_open;
}

#endif
