/* Bytes of a stream that may arrive in any order. Where two copies of a byte differ, the first
 * stands. Positions wrap around, as TCP's sequence numbers do. */
#pragma once

#include "base/common.h"
#include "flow/names/meter.h"

#define WINDOW_BYTES (32 * KIB)

/* It starts as zeros, but for `base`. */
struct byte_window {
    uint32_t base;  /* it wants nothing from before this position */
    uint32_t size;  /* from there to the last byte that it has */
    uint8_t *bytes; /* and after so many, a flag for each that says whether it is there */
};

/* Returns false, and takes nothing, if they end more than WINDOW_BYTES past the base. */
bool window_put(struct byte_window *window, struct meter *meter, uint32_t position,
                const uint8_t *bytes, uint32_t size);

/* Returns how many bytes it has in a row from that position. */
uint32_t window_get(const struct byte_window *window, uint32_t position, const uint8_t **bytes);

/* Moves the base forward. */
void window_advance(struct byte_window *window, struct meter *meter, uint32_t base);

/* Lets go of all its bytes. */
void window_clear(struct byte_window *window, struct meter *meter);
