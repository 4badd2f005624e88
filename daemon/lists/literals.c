/* Hyperscan looks for each string's last 8 bytes, and there compares in turn all the strings that
 * end so. Where that could cost much, it gets only the string's anchor, whose first hit ends its
 * scan, and the table's own search decides. */
#include "lists/literals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lists/hyperscan.h"

/* A CPU finds a few short strings faster with Hyperscan, and more of them with the anchors. */
#define STRINGS_MOST 10000
#define LONGEST_BYTES 256
#define ENDING_BYTES 8
#define COMPARED_AT_ONCE_BYTES 32
#define COMPARISONS_MOST 32
#define COST_BITS 20

static const char *ending_of(const struct member *member, const char *pool)
{
    return pool + member->at + member->size - ENDING_BYTES;
}

static uint32_t *cost_of(uint32_t costs[], const char *ending)
{
    uint64_t word;
    memcpy(&word, ending, sizeof word);
    return &costs[table_hash(word) >> (64 - COST_BITS)];
}

/* For each ending, by its hash: the most comparisons that it can cause in 8 bytes of payload. */
static uint32_t *count_comparisons(const struct anchored items[], size_t count, const char *pool)
{
    uint32_t *costs = must(calloc(1 << COST_BITS, sizeof *costs));
    for (const struct anchored *item = items; item < items + count; item++) {
        if (item->member.size <= ENDING_BYTES)
            continue;
        const char *ending = ending_of(&item->member, pool);
        uint32_t period = 1;
        while (memcmp(ending, ending + period, ENDING_BYTES - period) != 0)
            period++;
        *cost_of(costs, ending) +=
            (item->member.size / COMPARED_AT_ONCE_BYTES + 1) * (ENDING_BYTES / period);
    }
    return costs;
}

static char *pattern_of(const char *bytes, size_t size)
{
    char *pattern = allocate(4 * size + 1);
    for (size_t at = 0; at < size; at++)
        snprintf(pattern + 4 * at, 5, "\\x%02x", (uint8_t)bytes[at]);
    return pattern;
}

int literals_add(struct table_builder *builder, const struct anchored items[], size_t count,
                 const char *pool, struct error *error)
{
    if (!count || count > STRINGS_MOST || builder->table->prefixes.longest > LONGEST_BYTES)
        return 0;
    uint32_t *costs = count_comparisons(items, count, pool);
    char **patterns = allocate(count * sizeof *patterns);
    for (size_t i = 0; i < count; i++) {
        const struct member *member = &items[i].member;
        bool is_costly = member->size > ENDING_BYTES &&
                         *cost_of(costs, ending_of(member, pool)) > COMPARISONS_MOST;
        builder->table->hyperscan_is_inexact |= is_costly;
        patterns[i] = is_costly ? pattern_of(pool + member->at + items[i].offset, ANCHOR_BYTES)
                                : pattern_of(pool + member->at, member->size);
    }
    uint64_t at = 0;
    int result = hyperscan_add(builder, patterns, &at, error);
    builder->table->hyperscan_at = at;
    hyperscan_free_patterns(builder, patterns);
    free(costs);
    return result;
}
