/* The oracle for strings: at each place in each payload, every length is looked up in a hash set.
 */
#include <stdlib.h>
#include <string.h>

#include "workload.h"

#define NEEDLE_MAX_BYTES 32
/* Where no string starts with the next few bytes, longer ones need not be looked up. */
#define START_BYTES 8
#define START_BITS 28

struct needle {
    uint8_t size; /* 0 in an empty slot */
    char bytes[NEEDLE_MAX_BYTES];
};

struct needles {
    struct needle *slots;
    size_t slot_count;
    uint8_t *starts;
    uint64_t sizes; /* a bit for each that some string has */
};

static uint64_t hash_of(const void *bytes, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash * 257 + ((const uint8_t *)bytes)[i];
    return draw(&hash);
}

static struct needle *slot_of(const struct needles *needles, const void *bytes, size_t size)
{
    size_t at = hash_of(bytes, size) % needles->slot_count;
    while (needles->slots[at].size &&
           (needles->slots[at].size != size || memcmp(needles->slots[at].bytes, bytes, size) != 0))
        at = (at + 1) % needles->slot_count;
    return &needles->slots[at];
}

static uint64_t start_of(const void *bytes, size_t size)
{
    return hash_of(bytes, MIN(size, START_BYTES)) >> (64 - START_BITS);
}

static bool holds_one(const struct needles *needles, struct payload_view payload)
{
    for (size_t at = 0; at < payload.size; at++) {
        uint64_t sizes = needles->sizes & bits_below((unsigned)MIN(payload.size - at + 1, 64));
        while (sizes) {
            size_t size = take_lowest_bit(&sizes);
            uint64_t start = start_of(payload.data + at, size);
            bool may = needles->starts[start / 8] >> start % 8 & 1;
            if (may && slot_of(needles, payload.data + at, size)->size)
                return true;
            if (!may && size >= START_BYTES)
                break;
        }
    }
    return false;
}

void workload_find_strings(const struct workload *workload, const struct frame_set *frame_set,
                           uint64_t kept[])
{
    struct needles needles = {.slot_count = 2 * workload->entries + 1};
    needles.slots = must(calloc(needles.slot_count, sizeof *needles.slots));
    needles.starts = must(calloc(1 << (START_BITS - 3), 1));
    for (uint64_t number = 0; number < workload->entries; number++) {
        struct entry entry;
        workload_entry(workload, number, &entry);
        struct needle *slot = slot_of(&needles, entry.example, entry.size);
        uint64_t start = start_of(entry.example, entry.size);
        slot->size = (uint8_t)entry.size;
        memcpy(slot->bytes, entry.example, entry.size);
        needles.starts[start / 8] |= 1u << start % 8;
        needles.sizes |= UINT64_C(1) << entry.size;
    }
    for (size_t i = 0; i < frame_set->count; i++)
        kept[i] = holds_one(&needles, frame_payload(&frame_set->frames[i]));
    free(needles.slots);
    free(needles.starts);
}
