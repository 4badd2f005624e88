#include "programs/client/fragment_stamp.h"

#include <stdlib.h>
#include <string.h>

bool stamp_has_name(const struct fragment_stamp *stamp, const struct flow_key *name)
{
    return memcmp(&stamp->name, name, sizeof *name) == 0;
}

int stamps_compare(const void *first, const void *second)
{
    const struct fragment_stamp *one = first;
    const struct fragment_stamp *other = second;
    int order = memcmp(&one->name, &other->name, sizeof one->name);
    return order ? order : (one->time_ns > other->time_ns) - (one->time_ns < other->time_ns);
}

void stamps_sort(void *items, size_t count, size_t item_bytes)
{
    if (count)
        qsort(items, count, item_bytes, stamps_compare);
}

size_t stamps_count_before(const void *items, size_t count, size_t item_bytes,
                           struct fragment_stamp key)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (stamps_compare((const char *)items + middle * item_bytes, &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
