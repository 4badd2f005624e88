/* Packets have left every cache by the time that a stage has them, so a core's speed depends on how
 * many reads it has under way. */
#pragma once

#include "base/common.h"

PREFETCHING void prefetch_bytes(const void *start, size_t size_bytes)
{
    const uint8_t *end = (const uint8_t *)start + size_bytes;
    for (const uint8_t *at = (const uint8_t *)start - (uintptr_t)start % CACHE_LINE; at < end;
         at += CACHE_LINE)
        __builtin_prefetch(at);
}
