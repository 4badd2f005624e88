/* A row of a table, or an object in JSON: which of its cells are indicators, and what the others
 * say. */
#pragma once

#include "lists/feed/columns.h"

#define RECORD_VALUES_MOST 16

/* A cell that may hold an indicator. */
struct record_value {
    const struct column *column;
    struct span text;
    uint32_t number; /* of its line */
};

/* It starts as zeros. Its texts are the caller's. */
struct record {
    unsigned cell_count;
    unsigned value_count;
    bool has_too_many;
    bool starts_with_value;
    bool is_withdrawn;
    struct span unclear; /* a cell that should say whether it is, and is neither true nor false */
    struct record_value values[RECORD_VALUES_MOST];
    const struct column *columns[FIELDS]; /* the best that it has for each other field, or NULL */
    struct span fields[FIELDS];
};

/* Whether the column is not NULL, and the record has no better one for the same field. */
bool record_wants(const struct record *record, const struct column *column);

/* For each of its cells in order. The column may be NULL. */
void record_put(struct record *record, const struct column *column, struct span text,
                uint32_t number);

/* Whether its columns are those of a table of indicators. */
bool record_names_indicators(const struct record *record);

/* Adds those of its values that are indicators. It must have a value, if only an empty one. */
int record_add(struct feed *feed, const struct record *record);

/* Likewise, but only of the values whose bits are in `wanted`. */
int record_add_some(struct feed *feed, const struct record *record, unsigned wanted);
