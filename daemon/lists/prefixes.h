/* Builds the filters by which device/prefixes.h tells where a string may be split. */
#pragma once

#include "lists/anchors.h"

/* While the items' members are still whole strings in the pool. */
void prefixes_add(struct table_builder *builder, const struct anchored items[], size_t count,
                  const char *pool);
