PREFETCHING void prefetch_lines(const void *start, size_t size_bytes, bool is_far)
{
    const uint8_t *end = (const uint8_t *)start + size_bytes;
    for (const uint8_t *at = (const uint8_t *)start - (uintptr_t)start % CACHE_LINE; at < end;
         at += CACHE_LINE) {
        if (is_far)
            __builtin_prefetch(at, 0, 2);
        else
            __builtin_prefetch(at);
    }
}

PREFETCHING void prefetch_bytes(const void *start, size_t size_bytes)
{
    prefetch_lines(start, size_bytes, false);
}

/* Only as far as the second-level cache. A Xeon can have more of these under way. */
PREFETCHING void prefetch_bytes_far(const void *start, size_t size_bytes)
{
    prefetch_lines(start, size_bytes, true);
}
