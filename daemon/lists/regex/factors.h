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
};

/* The rarest that it can find. */
struct factors factors_of(const struct node *root);

/* The chance that `size` classes match at a given place. */
double classes_chance(const struct byte_class classes[], size_t size);

/* Roughly, how often a full packet has one. */
double factors_chance(const struct factors *factors);
