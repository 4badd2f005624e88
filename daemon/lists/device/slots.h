/* The hash tables of a list's names and keys. */
#ifndef GPUCAP_DEVICE_SLOTS_H
#define GPUCAP_DEVICE_SLOTS_H

#include "lists/device/table.h"

#define NAME_HASH_FACTOR 0x100000001b3ul

/* Names are hashed from their end, so that one pass gives the hash of every suffix. */
GPUCAP_INLINE uint64_t name_hash_step(uint64_t state, uint8_t byte)
{
    return (state + byte + 1) * NAME_HASH_FACTOR;
}

/* The slot that has the name, or else the empty one where it would go. */
GPUCAP_INLINE uint32_t name_slot_of(OPEN_NET_GLOBAL const struct table *table,
                                    struct name_table names, uint64_t state, const uint8_t *text,
                                    uint32_t size)
{
    OPEN_NET_GLOBAL const struct name_slot *slots =
        TABLE_AT(struct name_slot, table, names.slots_at);
    uint32_t bits = names.slot_bits;
    uint64_t hash = table_hash(state);
    uint32_t number = (uint32_t)(hash >> (64 - bits));
    for (; slots[number].entry; number = (number + 1) & ((1u << bits) - 1)) {
        if (slots[number].tag != (uint32_t)hash || slots[number].size != size)
            continue;
        OPEN_NET_GLOBAL const uint8_t *listed =
            TABLE_AT(uint8_t, table, names.text_at + slots[number].text);
        uint32_t same = 0;
        while (same < size && listed[same] == text[same])
            same++;
        if (same == size)
            break;
    }
    return number;
}

GPUCAP_INLINE uint64_t name_hash_all(const uint8_t *text, uint32_t size)
{
    const uint64_t squared = NAME_HASH_FACTOR * NAME_HASH_FACTOR;
    uint64_t state = 0;
    /* Four steps at once, since each would have to wait for the product before it. */
    GPUCAP_NO_UNROLL
    for (; size >= 4; size -= 4)
        state = (state + text[size - 1] + 1) * (squared * squared) +
                name_hash_step(0, text[size - 2]) * squared +
                name_hash_step(name_hash_step(0, text[size - 3]), text[size - 4]);
    GPUCAP_NO_UNROLL
    while (size--)
        state = name_hash_step(state, text[size]);
    return state;
}

/* The key starts with its kind. */
GPUCAP_INLINE uint32_t key_find(OPEN_NET_GLOBAL const struct table *table, const uint8_t *key,
                                uint32_t size)
{
    return table->kinds >> key[0] & 1
               ? TABLE_AT(struct name_slot, table,
                          table->keys.slots_at)[name_slot_of(table, table->keys,
                                                             name_hash_all(key, size), key, size)]
                     .entry
               : 0;
}

#endif
