#include "lists/trie.h"

#include <assert.h>
#include <stdlib.h>

#include "block/shared.h"
#include "lists/device/trie.h"

#define NO_LINKS UINT16_MAX
/* Most probes of a small trie then end at once. */
#define SLOTS_LEAST 1024

static_assert(MAX_STRINGS < 1 << LINK_STRING_BITS && STRING_MAX_BYTES < NO_LINKS, "they fit");

static struct long_string *string_of(const struct table_builder *builder, uint32_t number)
{
    return BUILDER_AT(struct long_string, builder, builder->table->trie.strings_at) + number;
}

/* The string itself, from its byte `skip` on, as a text to search. */
static struct payload text_of(const struct table_builder *builder, const struct long_string *string,
                              uint32_t skip)
{
    return (struct payload){BUILDER_AT(uint8_t, builder, builder->table->anchors.pool_at),
                            string->at + skip, string->at + string->size, 0};
}

uint32_t trie_add_strings(struct table_builder *builder, const struct anchored items[],
                          size_t count)
{
    uint32_t shorter[STRING_MAX_BYTES + 2] = {0};
    for (size_t i = 0; i < count; i++)
        shorter[items[i].member.size + 1] += items[i].member.size > SHORT_STRING_BYTES;
    for (size_t size = 1; size < COUNT_OF(shorter); size++)
        shorter[size] += shorter[size - 1];
    uint32_t long_count = shorter[STRING_MAX_BYTES + 1];
    uint64_t at = builder_add(builder, NULL, (long_count + 1) * sizeof(struct long_string));
    builder->table->trie.strings_at = at;
    for (const struct anchored *item = items; item < items + count; item++)
        if (item->member.size > SHORT_STRING_BYTES)
            *string_of(builder, ++shorter[item->member.size]) =
                (struct long_string){.at = item->member.at,
                                     .entry = item->member.entry,
                                     .size = (uint16_t)item->member.size,
                                     .anchor_offset = item->offset,
                                     .link_depth = NO_LINKS};
    return long_count;
}

/* No string before it is longer, so it adds a state unless it is a duplicate. Then its fork_depth
 * stays 0. */
static void insert(struct table_builder *builder, uint32_t number)
{
    const struct table *table = builder->table;
    struct long_string *string = string_of(builder, number);
    struct payload text = text_of(builder, string, 0);
    uint32_t at = text.start + SHORT_STRING_BYTES - 1;
    uint64_t state = 0;
    for (uint64_t next = trie_fork(table, 0, text, at, 0); next;) {
        state = next;
        if (++at == text.end)
            return;
        next = trie_descend(table, state, text, at, text.base[at]);
    }
    string->parent = state_string(state);
    string->fork_depth = (uint16_t)(at - text.start + 1);

    struct trie_slot *slots = BUILDER_AT(struct trie_slot, builder, table->trie.slots_at);
    uint64_t hash = fork_hash(table, state, text, at, text.base[at]);
    uint32_t mask = (1u << table->trie.slot_bits) - 1;
    uint32_t slot = (uint32_t)(hash >> 32) & mask;
    while (slots[slot].string)
        slot = (slot + 1) & mask;
    slots[slot] = (struct trie_slot){(uint32_t)hash, number};
}

/* For a state that falls back to state 0: the next depth of its string that does not. */
static uint16_t find_overlap(const struct table_builder *builder, const struct long_string *string,
                             uint16_t depth)
{
    struct payload text = text_of(builder, string, 1);
    while (depth++ < string->size)
        if (trie_step(builder->table, 0, text, string->at + depth - 1))
            return depth;
    return NO_LINKS;
}

/* Of the strings that end at one place, a link has the one whose anchor comes first. */
static uint32_t first_named(const struct table_builder *builder, uint32_t longer, uint32_t shorter)
{
    const struct long_string *one = string_of(builder, longer);
    const struct long_string *other = string_of(builder, shorter);
    return shorter && other->size - other->anchor_offset >= one->size - one->anchor_offset ? shorter
                                                                                           : longer;
}

struct linking {
    struct table_builder *builder;
    uint32_t count; /* of links */
    uint32_t room;
};

static uint64_t *link_of(const struct table_builder *builder, const struct long_string *string,
                         uint32_t depth)
{
    return BUILDER_AT(uint64_t, builder, builder->table->trie.links_at) + string->first_link +
           depth - string->link_depth;
}

/* Gives a string links from that depth to its end, all to state 0. They come last in the table. */
static int start_links(struct linking *linking, uint32_t number, uint16_t depth,
                       struct error *error)
{
    struct table_builder *builder = linking->builder;
    uint32_t first = linking->count;
    linking->count += string_of(builder, number)->size - depth + 1;
    if (linking->count > linking->room) {
        size_t more = align_up(linking->room / 8 + STRING_MAX_BYTES, CACHE_LINE);
        /* The finished table is copied to shared memory. */
        if (shared_check_available("list", builder->size + 2 * more * sizeof(uint64_t), error))
            return -1;
        builder_add(builder, NULL, more * sizeof(uint64_t));
        linking->room += (uint32_t)more;
    }
    struct long_string *string = string_of(builder, number);
    string->first_link = first;
    string->link_depth = depth;
    *link_of(builder, string, string->size) = number;
    return 0;
}

/* Links the state at `*depth`, once all shallower ones are, and moves on to the next of its string
 * that may need a link. */
static int add_link(struct linking *linking, uint32_t number, uint16_t *depth, struct error *error)
{
    struct table_builder *builder = linking->builder;
    const struct long_string *string = string_of(builder, number);
    uint64_t before = state_of(*depth == string->fork_depth ? string->parent : number, *depth - 1);
    uint64_t fallback =
        trie_step(builder->table, trie_link(builder->table, before) >> LINK_STRING_BITS,
                  text_of(builder, string, 1), string->at + *depth - 1);
    if (!fallback) {
        *depth = find_overlap(builder, string, *depth);
        return 0;
    }
    if (string->link_depth == NO_LINKS && start_links(linking, number, *depth, error))
        return -1;
    string = string_of(builder, number);
    uint32_t ending = link_string(trie_link(builder->table, fallback));
    bool is_last = *depth == string->size;
    *link_of(builder, string, *depth) =
        fallback << LINK_STRING_BITS | (is_last ? first_named(builder, number, ending) : ending);
    *depth = is_last ? NO_LINKS : *depth + 1;
    return 0;
}

static int add_links(struct table_builder *builder, uint32_t count, struct error *error)
{
    struct linking linking = {builder, 0, 0};
    builder->table->trie.links_at = builder->size;
    uint16_t *depths = must(calloc(count + 1, sizeof *depths));
    for (uint32_t number = 1; number <= count; number++) {
        const struct long_string *string = string_of(builder, number);
        depths[number] = string->parent       ? string->fork_depth
                         : string->fork_depth ? find_overlap(builder, string, string->fork_depth)
                                              : NO_LINKS;
    }
    int result = 0;
    for (uint32_t depth = SHORT_STRING_BYTES + 1, first = 1; first <= count; depth++) {
        for (uint32_t number = first; number <= count && result == 0; number++)
            if (depths[number] == depth)
                result = add_link(&linking, number, &depths[number], error);
        while (first <= count && string_of(builder, first)->size == depth)
            first++;
    }
    free(depths);
    return result;
}

int trie_build(struct table_builder *builder, uint32_t count, struct error *error)
{
    if (!count)
        return 0;
    uint32_t slot_bits = bits_for(MAX(2 * count, SLOTS_LEAST));
    uint64_t at = builder_add(builder, NULL, sizeof(struct trie_slot) << slot_bits);
    builder->table->trie.slots_at = at;
    builder->table->trie.slot_bits = slot_bits;
    for (uint32_t number = 1; number <= count; number++)
        insert(builder, number);
    return add_links(builder, count, error);
}
