/* Memory whose total is known, so that it can be bounded. */
#pragma once

#include <stddef.h>

struct meter {
    size_t used_bytes;
};

/* As realloc, on the terms of `allocate`. */
void *meter_resize(struct meter *meter, void *memory, size_t size);

void meter_release(struct meter *meter, void *memory);

/* Likewise, but it accepts NULL, which most calls have. */
static inline void meter_free(struct meter *meter, void *memory)
{
    if (memory)
        meter_release(meter, memory);
}
