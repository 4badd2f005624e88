/* Searches for the long strings with an Aho-Corasick automaton, which takes at most two steps a
 * byte, taken over a text, however the strings repeat or overlap.
 *
 * A state is a string's number and a depth: how many of its bytes the text ends with. That needs no
 * memory, since the next byte is in the pool. Depths below SHORT_STRING_BYTES are all state 0, from
 * which the last bytes of the text are looked up. So a state needs a failure link only if its
 * string has the start of another within it, which few strings do. */
#ifndef GPUCAP_DEVICE_TRIE_H
#define GPUCAP_DEVICE_TRIE_H

#include "lists/device/prefixes.h"

#define STATE_DEPTH_BITS 16
/* A link is the state to fall back to, and below it a string that ends here, or 0. */
#define LINK_STRING_BITS 24

GPUCAP_INLINE uint64_t state_of(uint32_t string, uint32_t depth)
{
    return (uint64_t)string << STATE_DEPTH_BITS | depth;
}

GPUCAP_INLINE uint32_t state_string(uint64_t state)
{
    return (uint32_t)(state >> STATE_DEPTH_BITS);
}

GPUCAP_INLINE uint32_t state_depth(uint64_t state)
{
    return (uint32_t)state & ((1u << STATE_DEPTH_BITS) - 1);
}

GPUCAP_INLINE uint32_t link_string(uint64_t link)
{
    return (uint32_t)link & ((1u << LINK_STRING_BITS) - 1);
}

GPUCAP_INLINE OPEN_NET_GLOBAL const struct long_string *
trie_string(OPEN_NET_GLOBAL const struct table *table, uint32_t number)
{
    return TABLE_AT(struct long_string, table, table->trie.strings_at) + number;
}

GPUCAP_INLINE uint8_t trie_byte(OPEN_NET_GLOBAL const struct table *table,
                                OPEN_NET_GLOBAL const struct long_string *string, uint32_t place)
{
    return TABLE_AT(uint8_t, table, table->anchors.pool_at)[string->at + place];
}

/* `state` is not 0. */
GPUCAP_INLINE uint64_t trie_link(OPEN_NET_GLOBAL const struct table *table, uint64_t state)
{
    OPEN_NET_GLOBAL const struct long_string *string = trie_string(table, state_string(state));
    uint32_t depth = state_depth(state);
    if (depth < string->link_depth)
        return depth == string->size ? state_string(state) : 0;
    return TABLE_AT(uint64_t, table,
                    table->trie.links_at)[string->first_link + depth - string->link_depth];
}

/* Of what leads to a string's first state: a state and the byte at `at`, or for state 0, the
 * SHORT_STRING_BYTES that end with that byte. */
GPUCAP_INLINE uint64_t fork_hash(OPEN_NET_GLOBAL const struct table *table, uint64_t state,
                                 struct payload payload, uint32_t at, uint8_t byte)
{
    uint64_t hash = state ? table_hash(state << 8 | byte) : 0;
    for (uint32_t i = 0; !state && i < SHORT_STRING_BYTES; i += 8)
        hash = table_hash(hash ^ payload_window(table, payload, at + 1 - SHORT_STRING_BYTES + i));
    return hash;
}

/* The first state of the string that forks there, or 0. */
GPUCAP_INLINE uint64_t trie_fork(OPEN_NET_GLOBAL const struct table *table, uint64_t state,
                                 struct payload payload, uint32_t at, uint8_t byte)
{
    OPEN_NET_GLOBAL const struct trie_slot *slots =
        TABLE_AT(struct trie_slot, table, table->trie.slots_at);
    uint64_t hash = fork_hash(table, state, payload, at, byte);
    uint32_t mask = (1u << table->trie.slot_bits) - 1;
    for (uint32_t i = (uint32_t)(hash >> 32) & mask; slots[i].string; i = (i + 1) & mask) {
        if (slots[i].tag != (uint32_t)hash)
            continue;
        OPEN_NET_GLOBAL const struct long_string *string = trie_string(table, slots[i].string);
        struct member start = {string->at, SHORT_STRING_BYTES, 0};
        uint32_t depth = string->fork_depth;
        if (state ? state == state_of(string->parent, depth - 1) &&
                        byte == trie_byte(table, string, depth - 1)
                  : !string->parent &&
                        !string_compare(table, start, payload, at + 1 - start.size, start.size))
            return state_of(slots[i].string, depth);
    }
    return 0;
}

/* The state that is one byte deeper, or 0. `state` is not 0. */
GPUCAP_INLINE uint64_t trie_descend(OPEN_NET_GLOBAL const struct table *table, uint64_t state,
                                    struct payload payload, uint32_t at, uint8_t byte)
{
    OPEN_NET_GLOBAL const struct long_string *string = trie_string(table, state_string(state));
    uint32_t depth = state_depth(state);
    return depth < string->size && trie_byte(table, string, depth) == byte
               ? state + 1
               : trie_fork(table, state, payload, at, byte);
}

/* Takes the byte at `at`. */
GPUCAP_INLINE uint64_t trie_step(OPEN_NET_GLOBAL const struct table *table, uint64_t state,
                                 struct payload payload, uint32_t at)
{
    uint8_t byte = table->anchors.folded ? fold_byte(payload.base[at]) : payload.base[at];
    for (; state; state = trie_link(table, state) >> LINK_STRING_BITS) {
        uint64_t next = trie_descend(table, state, payload, at, byte);
        if (next)
            return next;
    }
    return at + 1 >= payload.start + SHORT_STRING_BYTES &&
                   prefix_is_listed(table, window_at(payload.base, at + 1 - SHORT_STRING_BYTES),
                                    ANCHOR_BYTES)
               ? trie_fork(table, 0, payload, at, byte)
               : 0;
}

/* Goes on from `*at` until a string has ended, and returns its number; or 0 at the payload's end.
 */
GPUCAP_INLINE uint32_t trie_next(OPEN_NET_GLOBAL const struct table *table, struct payload payload,
                                 uint32_t *at, uint64_t *state)
{
    uint32_t string = 0;
    uint32_t place = *at;
    uint64_t now = *state;
    for (; place < payload.end && !string; place++) {
        now = trie_step(table, now, payload, place);
        string = now ? link_string(trie_link(table, now)) : 0;
    }
    *at = place;
    *state = now;
    return string;
}

/* The state at the payload's end, which is 0 unless that may be within a long string. */
GPUCAP_INLINE uint64_t trie_state_after(OPEN_NET_GLOBAL const struct table *table,
                                        struct payload payload)
{
    uint64_t state = 0;
    if (!table->trie.slot_bits || !payload_may_end_in_long(table, payload))
        return 0;
    if (payload.end - payload.start >= table->prefixes.longest)
        payload.start = payload.end - table->prefixes.longest + 1;
    for (uint32_t at = payload.start; at < payload.end; at++)
        state = trie_step(table, state, payload, at);
    return state;
}

/* Lanes are as for anchors_find. Each reads on into the next one's share, to finish a string that
 * starts in its own. No share is shorter than a string, so no byte is read by more than two. */
GPUCAP_INLINE int trie_finds(OPEN_NET_GLOBAL const struct table *table, struct payload payload,
                             uint32_t lane, uint32_t lanes)
{
    uint32_t longest = table->prefixes.longest;
    uint32_t share = (payload.end - payload.start + lanes - 1) / lanes;
    share = share < longest ? longest : share;
    payload.start += lane * share;
    if (payload.start + share + longest - 1 < payload.end)
        payload.end = payload.start + share + longest - 1;
    uint32_t at = payload.start;
    uint64_t state = 0;
    return trie_next(table, payload, &at, &state) != 0;
}

#endif
