#include "flow/names/meter.h"

#include <stdlib.h>

#include "base/common.h"

#define MALLOC_OVERHEAD_BYTES 16

/* malloc_usable_size would depend on the heap's past, and so would what a file gives. */
struct metered {
    size_t cost_bytes;
    max_align_t data[];
};

static struct metered *release(struct meter *meter, void *memory)
{
    if (!memory)
        return NULL;
    struct metered *metered = CONTAINER_OF(memory, struct metered, data);
    meter->used_bytes -= metered->cost_bytes;
    return metered;
}

void *meter_resize(struct meter *meter, void *memory, size_t size)
{
    struct metered *metered = must(realloc(release(meter, memory), sizeof *metered + size));
    metered->cost_bytes = sizeof *metered + size + MALLOC_OVERHEAD_BYTES;
    meter->used_bytes += metered->cost_bytes;
    return metered->data;
}

void meter_release(struct meter *meter, void *memory)
{
    free(release(meter, memory));
}
