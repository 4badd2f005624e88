#include "lists/builder.h"

#include <stdlib.h>
#include <string.h>

uint64_t builder_add(struct table_builder *builder, const void *data, size_t size)
{
    uint64_t at = builder->size;
    builder->size = align_up(at + size, CACHE_LINE);
    builder->table = must(realloc(builder->table, builder->size));
    size_t copied = data ? size : 0;
    if (copied)
        memcpy(BUILDER_AT(char, builder, at), data, copied);
    memset(BUILDER_AT(char, builder, at + copied), 0, builder->size - at - copied);
    return at;
}
