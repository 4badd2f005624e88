/* Packets have left every cache by the time that a stage has them, so a core's speed depends on how
 * many reads it has under way. */
#pragma once

#include "base/common.h"

#define FOR_EACH_CACHE_LINE(start, size_bytes)                                                     \
    for (const uint8_t *line = (const uint8_t *)(start) - (uintptr_t)(start) % CACHE_LINE,         \
                       *end = (const uint8_t *)(start) + (size_bytes);                             \
         line < end; line += CACHE_LINE)

PREFETCHING void prefetch_bytes(const void *start, size_t size_bytes)
{
    FOR_EACH_CACHE_LINE (start, size_bytes)
        __builtin_prefetch(line);
}

/* Only as far as the second-level cache. A Xeon can have more of these under way. */
PREFETCHING void prefetch_bytes_far(const void *start, size_t size_bytes)
{
    FOR_EACH_CACHE_LINE (start, size_bytes)
        __builtin_prefetch(line, 0, 2);
}

/* For lines that other cores have read. */
PREFETCHING void prefetch_bytes_to_write(const void *start, size_t size_bytes)
{
    FOR_EACH_CACHE_LINE (start, size_bytes)
        __builtin_prefetch(line, 1);
}
