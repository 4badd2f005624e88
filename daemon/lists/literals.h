/* Gives a list of strings to Hyperscan as well, if a CPU is faster that way. */
#pragma once

#include "lists/anchors.h"

/* The items are in the list's order, and have their anchors. */
int literals_add(struct table_builder *builder, const struct anchored items[], size_t count,
                 const char *pool, struct error *error);
