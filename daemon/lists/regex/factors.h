/* What every match of a regex must contain. All of it errs one way: a payload that has none of a
 * regex's factors cannot match it. */
#pragma once

#include "lists/regex/syntax.h"

/* Neighbouring bytes, each from its class. With none, every payload has it. */
struct factor {
    uint32_t size;
    struct byte_class classes[FACTOR_MAX_BYTES];
};

/* A match has at least one of them. With none, nothing is known. */
struct factors {
    struct factor *items; /* the caller frees them */
    size_t count;
    uint32_t lead_bytes; /* and has it after no more than this, which may be UNBOUNDED */
    double chance;       /* roughly, how often a full packet has one; if there are any */
};

/* How many of a list's regexes so far have a factor with each short run of classes, by its hash. It
 * starts as zeros. */
struct factor_census {
    uint16_t counts[1 << 20];
};

/* The rarest that it can find. What many regexes have is likely a protocol's word, and would make
 * them all candidates at once, so the census counts against it. */
struct factors factors_of(const struct node *root, const struct factor_census *census);
void factors_count(struct factor_census *census, const struct factors *factors);

/* The chance that `size` classes match at a given place. */
double classes_chance(const struct byte_class classes[], size_t size);
