/* The table of counters, from which the JSON, the metrics and gpucapctl's layout come. A new
 * counter needs a field in `struct stats`, a row here, and the code that counts. */
#pragma once

#include "base/common.h"

/* A total only rises, and is a counter to Prometheus. A level is a gauge. */
enum stat_kind {
    STAT_TOTAL,
    STAT_TOTAL_IF_KNOWN, /* an int64_t; COUNT_UNKNOWN is null in JSON, and has no sample */
    STAT_BY_CAUSE,       /* an array of totals, one for each of the row's causes */
    STAT_BY_QUEUE,       /* likewise, for each queue of a port */
    STAT_BY_TYPE,        /* an array of struct undecoded_stats */
    STAT_LEVEL,
    STAT_SECONDS, /* a level that is kept in nanoseconds */
    STAT_FLAG,
    STAT_TEXT,

    /* These have members in place of a field. */
    STAT_GROUP, /* whose fields are in the same struct */
    STAT_PORTS,
    STAT_RULES,
    STAT_SINKS,
};

struct stat_row {
    const char *key; /* in JSON; NULL ends a list of rows */
    enum stat_kind kind;
    size_t offset; /* in `struct stats`, or in a port's, a rule's or a sink's part of it */
    size_t size;
    const char
        *metric; /* after "gpucap_"; NULL if the members have the metrics, or the group has */
    const char *help;
    const char *label; /* for a JSON object whose keys are the values of this Prometheus label */
    const char *const *causes;
    const struct stat_row *members;

    /* For gpucapctl. */
    bool is_headline; /* `top` always shows it: in its totals, or beside a port's or rule's name */
    bool is_loss;     /* `top` shows a rise as an alarm */
    bool is_sparse;   /* `stats` leaves out it, or its members, if zero throughout */
};

/* In the order of the JSON. */
extern const struct stat_row stat_rows[];

/* Returns NULL if there is no such row. Accepts NULL for `rows`. */
const struct stat_row *stat_find(const struct stat_row rows[], const char *key);

/* Whether it is the ports, the rules or the sinks, each of which has all the members. */
static inline bool stat_is_list(const struct stat_row *row)
{
    return row->members && row->kind != STAT_GROUP;
}
