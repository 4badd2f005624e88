/* A row of a table, or an object in JSON: what its fields are called, and what they mean. */
#pragma once

#include "lists/feed/feed.h"

/* The first few are those of a context. */
enum field {
    FIELD_VALUE = CONTEXT_FIELDS,
    FIELD_END,    /* of a range that starts at the value */
    FIELD_PREFIX, /* a length or a netmask */
    FIELD_PORT,
    FIELD_TYPE,
    FIELD_TO_IDS,
    FIELDS,
};

struct column {
    const char *name;
    unsigned field;
    unsigned kind; /* of a value */
};

/* NULL if the name means nothing. Of two columns for one field, the lower address is the better. */
const struct column *column_find(struct span name);

struct record {
    struct span fields[FIELDS];
    unsigned kind;
    uint32_t number; /* of its line */
};

int record_add(struct feed *feed, struct record record);
