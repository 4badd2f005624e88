/* Gathers names or keys, and puts them in a hash table. */
#pragma once

#include "lists/builder.h"

/* It starts as zeros. */
struct gathering {
    struct name_slot *names; /* in the list's order, without their tags */
    size_t count;
    char *text;
    size_t size;
    size_t capacity;
};

void gathering_add(struct gathering *gathering, struct span text, uint32_t entry);
void gathering_clear(struct gathering *gathering);

/* Adds a table with room for all of them, and no entry yet. */
struct name_table slots_add(struct table_builder *builder, const struct gathering *gathering);

/* Returns the slot for one of them, which it fills unless an earlier one has. */
struct name_slot *slots_put(struct table_builder *builder, struct name_table table,
                            struct name_slot name);
void slots_put_all(struct table_builder *builder, struct name_table table,
                   const struct gathering *gathering);
