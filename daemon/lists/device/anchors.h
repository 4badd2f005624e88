/* Searches a payload for many strings, or sequences of byte classes, at once.
 *
 * Each has an anchor: up to 8 of its bytes, chosen to be rare. Every window of the payload probes
 * one word of a Bloom filter of the anchors, and the few that pass are compared exactly. Of a
 * long string, only an excerpt is compared here, so that no window costs more than a constant. */
#ifndef GPUCAP_DEVICE_ANCHORS_H
#define GPUCAP_DEVICE_ANCHORS_H

#include "lists/device/table.h"

/* A search reads whole aligned words, up to this far past the payload's end. In a block, the
 * tables after the packets give that room. */
#define PAYLOAD_OVERREAD_BYTES 16

struct payload {
    OPEN_NET_GLOBAL const uint8_t *base; /* aligned to 8 */
    uint32_t start;
    uint32_t end;
    uint32_t boundary; /* if not 0, only a string with bytes on both sides of this place counts */
};

struct hit {
    uint32_t entry;
    uint32_t at; /* this, the width and the offset are the entry's anchor's */
    uint32_t width;
    uint32_t offset;
    uint32_t has_excerpt; /* so the payload may hold a long string, which trie.h decides */
};

GPUCAP_INLINE uint64_t payload_word(struct payload payload, uint32_t at)
{
    return *(OPEN_NET_GLOBAL const uint64_t *)(payload.base + at);
}

#define EACH_BYTE(value) (0x0101010101010101ul * (value))

/* Each sum carries into a byte's top bit if that byte has reached a bound. */
GPUCAP_INLINE uint64_t fold_word(uint64_t word)
{
    uint64_t low = word & EACH_BYTE(0x7f);
    uint64_t upper = (low + EACH_BYTE(0x80 - 'A')) & ~(low + EACH_BYTE(0x7f - 'Z')) & ~word;
    return word | (upper & EACH_BYTE(0x80)) >> 2;
}

/* The 8 bytes that start `shift` bytes into two words. */
GPUCAP_INLINE uint64_t window_of(uint64_t low, uint64_t high, uint32_t shift)
{
    return shift ? low >> 8 * shift | high << (64 - 8 * shift) : low;
}

/* The 8 bytes from any place on. `base` is aligned. */
GPUCAP_INLINE uint64_t window_at(OPEN_NET_GLOBAL const uint8_t *base, uint32_t at)
{
    OPEN_NET_GLOBAL const uint64_t *words = (OPEN_NET_GLOBAL const uint64_t *)base + at / 8;
    return words[0] >> 8 * (at % 8) | words[1] << 1 << (63 - 8 * (at % 8));
}

/* As the table's strings are spelt. */
GPUCAP_INLINE uint64_t payload_window(OPEN_NET_GLOBAL const struct table *table,
                                      struct payload payload, uint32_t at)
{
    uint64_t window = window_at(payload.base, at);
    return table->anchors.folded ? fold_word(window) : window;
}

GPUCAP_INLINE uint64_t anchor_cut(uint64_t window, uint32_t width)
{
    return window & ~0ul >> (64 - 8 * width);
}

GPUCAP_INLINE uint64_t anchor_hash(uint64_t anchor, uint32_t width)
{
    return table_hash(anchor + width);
}

/* Two bits in each half, since a GPU shifts 32 bits at a time. */
GPUCAP_INLINE uint64_t bloom_bits(uint64_t hash)
{
    uint32_t low = (uint32_t)hash;
    return (uint64_t)(1u << (low & 31) | 1u << (low >> 5 & 31)) << 32 |
           (1u << (low >> 10 & 31) | 1u << (low >> 15 & 31));
}

GPUCAP_INLINE int filter_holds(OPEN_NET_GLOBAL const struct table *table, uint64_t filter_at,
                               uint32_t hash_bits, uint64_t hash)
{
    return !(bloom_bits(hash) & ~TABLE_AT(uint64_t, table, filter_at)[hash >> (64 - hash_bits)]);
}

GPUCAP_INLINE uint64_t bloom_has(OPEN_NET_GLOBAL const struct table *table, uint64_t hash)
{
    return filter_holds(table, table->anchors.bloom_at, table->anchors.hash_bits, hash);
}

/* 0 if the payload has the string at `from`, and otherwise their order. */
GPUCAP_INLINE int string_compare(OPEN_NET_GLOBAL const struct table *table, struct member member,
                                 struct payload payload, uint32_t from, uint32_t room)
{
    OPEN_NET_GLOBAL const uint8_t *pool = TABLE_AT(uint8_t, table, table->anchors.pool_at);
    uint32_t size = room < member.size ? room : member.size;
    for (uint32_t i = 0; i < size; i += 8) {
        uint64_t text = payload_window(table, payload, from + i);
        uint64_t string = window_at(pool, member.at + i);
        uint64_t difference = anchor_cut(text ^ string, size - i < 8 ? size - i : 8);
        if (difference) {
            uint32_t shift = GPUCAP_LOWEST_BIT(difference) & ~7u;
            return (int)(text >> shift & 0xff) - (int)(string >> shift & 0xff);
        }
    }
    return room < member.size ? -1 : 0;
}

/* A group's strings are sorted and none starts with another, so however many share an anchor, a
 * binary search finds the one that the text starts with. */
GPUCAP_INLINE uint32_t group_find(OPEN_NET_GLOBAL const struct table *table,
                                  OPEN_NET_GLOBAL const struct group *group, struct payload payload,
                                  uint32_t from, uint32_t room)
{
    OPEN_NET_GLOBAL const struct member *members =
        TABLE_AT(struct member, table, table->anchors.members_at);
    for (uint32_t low = group[0].first, high = group[1].first; low < high;) {
        uint32_t next = (low + high) / 2;
        struct member member = members[next];
        if (low + 1 == high && member.size > room)
            break;
        int order = string_compare(table, member, payload, from, room);
        if (!order)
            return member.entry;
        if (order < 0)
            high = next;
        else
            low = next + 1;
    }
    return 0;
}

GPUCAP_INLINE int hit_is_final(OPEN_NET_GLOBAL const struct table *table, const struct hit *hit)
{
    return hit->entry || (hit->has_excerpt && !table->anchors.has_whole_members);
}

/* A place in a payload that may hold an anchor. */
struct window {
    uint64_t anchor;
    uint32_t at;
    uint32_t width;
};

/* The 8 windows that start in one aligned word. */
struct windows {
    uint64_t low;
    uint64_t high;
    uint64_t passed; /* a byte for each, with a bit for each width that the Bloom filter has */
    uint32_t at;
};

GPUCAP_INLINE struct window windows_take(struct windows *windows)
{
    uint32_t bit = GPUCAP_LOWEST_BIT(windows->passed);
    struct window window = {
        anchor_cut(window_of(windows->low, windows->high, bit / 8), bit % 8 + 1),
        windows->at + bit / 8, bit % 8 + 1};
    windows->passed &= windows->passed - 1;
    return window;
}

/* No probe waits for another. */
GPUCAP_INLINE struct windows anchors_sift(OPEN_NET_GLOBAL const struct table *table,
                                          struct payload payload, uint32_t at)
{
    uint64_t low = payload_word(payload, at);
    uint64_t high = payload_word(payload, at + 8);
    if (table->anchors.folded) {
        low = fold_word(low);
        high = fold_word(high);
    }
    uint64_t passed = 0;
    if (table->anchors.widths & 0x80) {
        GPUCAP_UNROLL
        for (uint32_t i = 0; i < 8; i++)
            passed |= bloom_has(table, anchor_hash(window_of(low, high, i), 8)) << (8 * i + 7);
    }
    if (table->anchors.widths & 0x7f) {
        uint64_t gated = 0;
        GPUCAP_UNROLL
        for (uint32_t i = 0; i < 8; i++)
            gated |= (uint64_t)TABLE_AT(uint8_t, table,
                                        table->anchors.gate_at)[window_of(low, high, i) & 0xffff]
                     << 8 * i;
        for (; gated; gated &= gated - 1) {
            uint32_t bit = GPUCAP_LOWEST_BIT(gated);
            uint64_t anchor = anchor_cut(window_of(low, high, bit / 8), bit % 8 + 1);
            passed |= bloom_has(table, anchor_hash(anchor, bit % 8 + 1)) << bit;
        }
    }
    struct windows windows = {low, high, passed, at};
    return windows;
}

/* Two numbers: its first group, and the first that is not its own. */
GPUCAP_INLINE OPEN_NET_GLOBAL const uint32_t *
anchor_bucket(OPEN_NET_GLOBAL const struct table *table, struct window window)
{
    return TABLE_AT(uint32_t, table, table->anchors.buckets_at) +
           (anchor_hash(window.anchor, window.width) >> (64 - table->anchors.hash_bits));
}

/* Whether the window is the group's anchor, and its members would start in the payload. */
GPUCAP_INLINE int group_fits(OPEN_NET_GLOBAL const struct group *group, struct payload payload,
                             struct window window)
{
    return group->anchor == window.anchor && group->width == window.width &&
           window.at >= payload.start + group->offset && window.at < payload.end;
}

GPUCAP_INLINE void anchor_confirm(OPEN_NET_GLOBAL const struct table *table, struct payload payload,
                                  struct window window, struct hit *hit)
{
    OPEN_NET_GLOBAL const uint32_t *bucket = anchor_bucket(table, window);
    OPEN_NET_GLOBAL const struct group *groups =
        TABLE_AT(struct group, table, table->anchors.groups_at);
    for (uint32_t i = bucket[0]; i < bucket[1] && !hit->entry; i++) {
        uint32_t from = window.at - groups[i].offset;
        if (!group_fits(groups + i, payload, window) ||
            (groups[i].of_excerpts && (hit->has_excerpt || payload.boundary)) ||
            (groups[i].level && !payload.boundary))
            continue;
        if (payload.boundary &&
            (from >= payload.boundary ||
             group_find(table, groups + i, payload, from, payload.boundary - from)))
            continue;
        uint32_t entry = group_find(table, groups + i, payload, from, payload.end - from);
        if (groups[i].of_excerpts) {
            hit->has_excerpt = entry != 0;
        } else if (entry) {
            struct hit found = {entry, window.at, window.width, groups[i].offset, hit->has_excerpt};
            *hit = found;
        }
    }
}

/* Several lanes may share a payload. Each then searches its own part, from 0 to `lanes` - 1. */
GPUCAP_INLINE struct hit anchors_find(OPEN_NET_GLOBAL const struct table *table,
                                      struct payload payload, uint32_t lane, uint32_t lanes)
{
    struct hit hit = {0, 0, 0, 0, 0};
    for (uint32_t at = (payload.start & ~7u) + 8 * lane;
         at < payload.end && !hit_is_final(table, &hit); at += 8 * lanes)
        for (struct windows windows = anchors_sift(table, payload, at);
             windows.passed && !hit_is_final(table, &hit);)
            anchor_confirm(table, payload, windows_take(&windows), &hit);
    return hit;
}

#endif
