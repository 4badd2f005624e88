#include "lists/anchors.h"

#include <stdlib.h>
#include <string.h>

/* With a word of the filter for each anchor, about 1 window in 5,000 passes it by chance. A small
 * list gets more room, as far as that stays in a core's first cache. */
#define HASH_BITS_LEAST 11
#define GATE_BYTES 65536

#define ORDER_BY(one, other)                                                                       \
    if ((one) != (other))                                                                          \
    return (one) < (other) ? -1 : 1

static int compare_groups(const struct anchored *a, const struct anchored *b)
{
    ORDER_BY(a->hash, b->hash);
    ORDER_BY(a->width, b->width);
    ORDER_BY(a->offset, b->offset);
    ORDER_BY(a->is_excerpt, b->is_excerpt);
    return a->level - b->level;
}

static int compare_starts(const struct member *a, const struct member *b, const char *pool)
{
    return memcmp(pool + a->at, pool + b->at, MIN(a->size, b->size));
}

static int compare_items(const void *one, const void *other, void *pool)
{
    const struct anchored *a = one;
    const struct anchored *b = other;
    int order = compare_groups(a, b);
    order = order ? order : compare_starts(&a->member, &b->member, pool);
    ORDER_BY(order, 0);
    ORDER_BY(a->member.size, b->member.size);
    return (a->member.entry > b->member.entry) - (a->member.entry < b->member.entry);
}

static size_t drop_duplicates(struct anchored items[], size_t count, const char *pool)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || compare_groups(&items[kept - 1], &items[i]) != 0 ||
            items[kept - 1].member.size != items[i].member.size ||
            compare_starts(&items[kept - 1].member, &items[i].member, pool) != 0)
            items[kept++] = items[i];
    return kept;
}

/* A string that starts with another of its group moves to a group of the next level. It can match
 * more than that one only across a boundary. */
static void split_into_levels(struct anchored items[], size_t count, char *pool)
{
    for (size_t first = 0, end; first < count; first = end) {
        const struct member *prefixes[SHORT_STRING_BYTES];
        uint8_t level = 0;
        bool has_levels = false;
        for (end = first; end < count && compare_groups(&items[first], &items[end]) == 0; end++) {
            while (level && compare_starts(prefixes[level - 1], &items[end].member, pool) != 0)
                level--;
            has_levels |= level != 0;
            items[end].level = level;
            prefixes[level++] = &items[end].member;
        }
        if (has_levels)
            qsort_r(items + first, end - first, sizeof *items, compare_items, pool);
    }
}

static void open_gate(uint8_t gate[GATE_BYTES], const struct anchored *item)
{
    size_t step = item->width == 1 ? 256 : GATE_BYTES;
    for (size_t at = item->anchor % GATE_BYTES; at < GATE_BYTES; at += step)
        gate[at] |= 1u << (item->width - 1);
}

static void fill(struct table_builder *builder, const struct anchored items[], size_t count)
{
    struct anchors *anchors = &builder->table->anchors;
    struct group *groups = BUILDER_AT(struct group, builder, anchors->groups_at);
    uint32_t *buckets = BUILDER_AT(uint32_t, builder, anchors->buckets_at);
    uint32_t group_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct anchored *item = &items[i];
        BUILDER_AT(struct member, builder, anchors->members_at)[i] = item->member;
        if (i && compare_groups(item - 1, item) == 0)
            continue;
        uint64_t bucket = item->hash >> (64 - anchors->hash_bits);
        groups[group_count++] = (struct group){item->anchor, i,           (uint8_t)item->offset,
                                               item->width,  item->level, item->is_excerpt};
        buckets[bucket + 1]++;
        BUILDER_AT(uint64_t, builder, anchors->bloom_at)[bucket] |= bloom_bits(item->hash);
        anchors->has_whole_members |= !item->is_excerpt;
        anchors->widths |= 1u << (item->width - 1);
        if (item->width < ANCHOR_BYTES)
            open_gate(BUILDER_AT(uint8_t, builder, anchors->gate_at), item);
    }
    groups[group_count].first = (uint32_t)count;
    for (size_t bucket = 0; bucket < (size_t)1 << anchors->hash_bits; bucket++)
        buckets[bucket + 1] += buckets[bucket];
}

void anchors_build(struct table_builder *builder, struct anchored items[], size_t count,
                   struct bytes pool, enum member_kind kind)
{
    struct anchors anchors = builder->table->anchors;
    for (size_t i = 0; i < count; i++)
        items[i].hash = anchor_hash(items[i].anchor, items[i].width);
    if (count)
        qsort_r(items, count, sizeof *items, compare_items, pool.data);
    if (kind == MEMBERS_STRINGS) {
        count = drop_duplicates(items, count, pool.data);
        split_into_levels(items, count, pool.data);
    }

    anchors.hash_bits = MAX(bits_for(count), HASH_BITS_LEAST);
    size_t words = (size_t)1 << anchors.hash_bits;
    anchors.bloom_at = builder_add(builder, NULL, words * sizeof(uint64_t));
    anchors.buckets_at = builder_add(builder, NULL, (words + 1) * sizeof(uint32_t));
    anchors.groups_at = builder_add(builder, NULL, (count + 1) * sizeof(struct group));
    anchors.members_at = builder_add(builder, NULL, count * sizeof(struct member));
    anchors.gate_at = builder_add(builder, NULL, GATE_BYTES);
    anchors.pool_at = builder_add(builder, pool.data, pool.size);
    builder_add(builder, NULL, PAYLOAD_OVERREAD_BYTES);
    builder->table->anchors = anchors;
    fill(builder, items, count);
}
