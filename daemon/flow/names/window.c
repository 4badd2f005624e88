#include "flow/names/window.h"

#include <string.h>

static void grow(struct byte_window *window, struct meter *meter, uint32_t size)
{
    window->bytes = meter_resize(meter, window->bytes, 2 * (size_t)size);
    memmove(window->bytes + size, window->bytes + window->size, window->size);
    memset(window->bytes + size + window->size, 0, size - window->size);
    window->size = size;
}

bool window_put(struct byte_window *window, struct meter *meter, uint32_t position,
                const uint8_t *bytes, uint32_t size)
{
    int64_t offset = (int32_t)(position - window->base);
    int64_t end = offset + size;
    if (end > (int64_t)WINDOW_BYTES)
        return false;
    if (end <= 0 || !size)
        return true;
    if (end > window->size)
        grow(window, meter, (uint32_t)end);
    uint8_t *flags = window->bytes + window->size;
    int64_t at = MAX(offset, 0);
    if (!memchr(flags + at, 1, (size_t)(end - at)))
        memcpy(window->bytes + at, bytes + (at - offset), (size_t)(end - at));
    else
        for (int64_t i = at; i < end; i++)
            window->bytes[i] = flags[i] ? window->bytes[i] : bytes[i - offset];
    memset(flags + at, 1, (size_t)(end - at));
    return true;
}

uint32_t window_get(const struct byte_window *window, uint32_t position, const uint8_t **bytes)
{
    uint32_t offset = position - window->base;
    if (offset >= window->size)
        return 0;
    const uint8_t *flags = window->bytes + window->size + offset;
    const uint8_t *gap = memchr(flags, 0, window->size - offset);
    *bytes = window->bytes + offset;
    return gap ? (uint32_t)(gap - flags) : window->size - offset;
}

void window_advance(struct byte_window *window, struct meter *meter, uint32_t base)
{
    uint32_t passed = base - window->base;
    window->base = base;
    if (passed >= window->size) {
        window_clear(window, meter);
    } else if (passed) {
        uint32_t left = window->size - passed;
        memmove(window->bytes, window->bytes + passed, left);
        memmove(window->bytes + left, window->bytes + window->size + passed, left);
        window->size = left;
    }
}

void window_clear(struct byte_window *window, struct meter *meter)
{
    meter_free(meter, window->bytes);
    *window = (struct byte_window){.base = window->base};
}
