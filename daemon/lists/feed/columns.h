/* What publishers call the columns of a feed, and the types of its indicators. */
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
    FIELD_WITHDRAWN,
    FIELD_VALID_UNTIL,
    FIELD_EXPIRATION,
    FIELDS,
};

struct column {
    const char *name;
    unsigned field;
    unsigned kind; /* of a value */
};

/* NULL if the name means nothing. */
const struct column *column_find(struct span name);

/* ENTRY_OTHER if gpucap does not know it. */
unsigned kind_of_type(struct span type);
