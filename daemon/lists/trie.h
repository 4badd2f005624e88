/* Builds what device/trie.h searches. */
#pragma once

#include "lists/anchors.h"

/* Notes those of the strings that are long, with their anchors, and returns how many. */
uint32_t trie_add_strings(struct table_builder *builder, const struct anchored items[],
                          size_t count);

/* For that many, once the table has its pool and its prefixes. */
int trie_build(struct table_builder *builder, uint32_t count, struct error *error);
