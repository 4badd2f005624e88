/* Parses a regex that Hyperscan has accepted. Any other text gives some tree too, and no harm. */
#pragma once

#include "lists/device/run.h"
#include "lists/regex/classes.h"

#define GROUP_DEPTH_MOST 50

enum node_kind {
    NODE_BYTE,
    NODE_ASSERTION, /* with ALL_CONTEXTS, the empty text */
    NODE_SEQUENCE,
    NODE_CHOICE,
    NODE_REPEAT,
};

struct node {
    enum node_kind kind;
    struct byte_class set; /* a byte's */
    uint32_t contexts;     /* an assertion's */
    uint32_t least;        /* a repeat's turns */
    uint32_t most;         /* or UNBOUNDED */
    uint32_t least_bytes;
    uint32_t most_bytes;      /* likewise */
    const struct node *child; /* the first */
    const struct node *next;
};

struct tree {
    struct node *root; /* the caller frees it, and with it the rest */
    /* NULL if the tree matches exactly what the regex does. Otherwise it matches more, and this
     * says why, in words that can follow "because". */
    const char *doubt;
};

/* `known` is as for class_of_atom. */
struct tree syntax_parse(const char *regex, bool nocase, void **known);

/* Sizes stop at UNBOUNDED. */
static inline uint32_t bytes_sum(uint32_t one, uint32_t other)
{
    return (uint32_t)MIN((uint64_t)one + other, UNBOUNDED);
}

static inline uint32_t bytes_product(uint32_t one, uint32_t other)
{
    return (uint32_t)MIN((uint64_t)one * other, UNBOUNDED);
}
