/* An expression as machine code, by way of C and the host's compiler. */
#pragma once

#include "base/error.h"

/* Takes up to 64 frames, and returns a bit for each that the expression accepts. */
typedef uint64_t native_filter(const uint8_t *const frames[], const uint32_t sizes[],
                               unsigned count);

/* Returns NULL on failure. The code stays until the process ends. */
native_filter *native_filter_compile(const char *expression, struct error *error);
