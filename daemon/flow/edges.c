#include "flow/edges.h"

#include "lists/device/trie.h"

void edge_copy_end(uint8_t *to, uint32_t size, struct text one, struct text other)
{
    uint32_t later = MIN(size, other.size);
    memmove(to, one.bytes + one.size - (size - later), size - later);
    memcpy(to + size - later, other.bytes + other.size - later, later);
}

uint64_t edge_state_after(const struct table *table, struct text text)
{
    uint8_t copy[STRING_MAX_BYTES + PAYLOAD_OVERREAD_BYTES] __attribute__((aligned(8)));
    if (!table->trie.slot_bits)
        return 0;
    uint32_t size = MIN(text.size, table->prefixes.longest - 1);
    memset(mempcpy(copy, text.bytes + text.size - size, size), 0, PAYLOAD_OVERREAD_BYTES);
    return trie_state_after(table, (struct payload){copy, 0, size, 0});
}

uint32_t edge_search(const struct table *table, struct text before, struct text after,
                     uint64_t *state)
{
    uint8_t text[LOOK_BACK_BYTES + STRING_MAX_BYTES + PAYLOAD_OVERREAD_BYTES]
        __attribute__((aligned(8)));
    uint32_t boundary = MIN(before.size, LOOK_BACK_BYTES);
    after.size = MIN(after.size, MAX(table->prefixes.longest, 1) - 1);
    edge_copy_end(text, boundary + after.size, before, after);
    memset(text + boundary + after.size, 0, PAYLOAD_OVERREAD_BYTES);
    return search_across(table, (struct payload){text, 0, boundary + after.size, boundary}, state);
}
