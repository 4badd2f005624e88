/* The sets of bytes that a regex's single-byte atoms match. */
#pragma once

#include "base/common.h"
#include "lists/device/table.h"

struct byte_class {
    uint8_t bits[CLASS_BYTES];
    float weight; /* the sum of its bytes' shares of traffic */
    uint32_t hash;
};

static inline bool class_has(const struct byte_class *set, unsigned byte)
{
    return set->bits[byte / 8] >> byte % 8 & 1;
}

/* That a byte of traffic is in it: a guess, on the high side. */
float class_chance(const struct byte_class *set);

struct byte_class class_of_byte(uint8_t byte);
struct byte_class class_of_dot(bool takes_newline);
struct byte_class class_union(const struct byte_class *one, const struct byte_class *other);

/* With both cases of each of its letters. */
struct byte_class class_caseless(const struct byte_class *set);

/* The one byte that it has, or -1. */
int class_only_byte(const struct byte_class *set);

/* For an escape or a bracket expression. Hyperscan itself is asked, so the two cannot disagree.
 * `*known` starts as NULL and keeps its answers. Returns false if the text is not such an atom. */
bool class_of_atom(void **known, const char *text, size_t size, bool caseless,
                   struct byte_class *set);
void classes_forget(void *known);
