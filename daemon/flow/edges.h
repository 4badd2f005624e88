/* The bytes on either side of a boundary in a TCP stream, and the search for strings across it. */
#pragma once

#include "flow/plan.h"
#include "lists/builder.h"
#include "lists/finds.h"

/* What a search needs of the bytes before a boundary, beside the trie's state. */
#define LOOK_BACK_BYTES (SHORT_STRING_BYTES - 1)

struct text {
    const uint8_t *bytes;
    uint32_t size;
};

/* The most bytes that a string can have on one side of a boundary. */
static inline uint32_t edge_bytes_most(const struct flow_plan *plan)
{
    return MAX(plan->longest_string, 1) - 1;
}

/* Copies the last `size` bytes of two texts in a row. `to` may be where the first starts. */
void edge_copy_end(uint8_t *to, uint32_t size, struct text one, struct text other);

/* The trie's state after a text that is not in a block. */
uint64_t edge_state_after(const struct table *table, struct text text);

/* As search_across. */
uint32_t edge_search(const struct table *table, struct text before, struct text after,
                     uint64_t *state);
