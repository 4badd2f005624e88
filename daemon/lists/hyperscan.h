/* Compiles a list's Hyperscan database into its table. */
#pragma once

#include "lists/builder.h"

#define HYPERSCAN_TIME_LIMIT_S 600

/* There is a pattern or NULL for each line. `at` gets the database's place, unless all are NULL. */
int hyperscan_add(struct table_builder *builder, char *const patterns[], uint64_t *at,
                  struct error *error);

/* Frees a pattern for each line, and their array. */
void hyperscan_free_patterns(const struct table_builder *builder, char *patterns[]);
