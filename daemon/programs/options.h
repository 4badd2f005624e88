/* Command lines as tables, from which the parsing, --help and the shell's completion come. */
#pragma once

#include "config/table.h"

struct option_row {
    char letter;          /* or 0 */
    const char *name;     /* or NULL; a row with neither is a heading */
    const char *argument; /* its name in the help, its choices as "in|out", or NULL */
    const char *help;
    /* `typed` is the option as a message should name it. NULL accepts and ignores the option. */
    int (*apply)(void *target, const char *typed, const char *value, struct error *error);
};

/* What the options of a section fill. A part that none of them is for may be NULL. */
struct option_parts {
    struct settings *top;
    struct port_settings *port;
    struct capture_settings *capture;
    struct rule_settings *rule;
};

struct option_table {
    const struct option_row *rows;
    size_t count;
    void *target;
    enum section section; /* of the table of settings; its options follow the rows */
    struct option_parts parts;
};

#define OPTION_ROWS(array) .rows = (array), .count = COUNT_OF(array)
#define OPTION_TABLE(array, self) ((struct option_table){OPTION_ROWS(array), .target = (self)})

/* Defines an option's `apply` with `self`, `typed`, `value` and `error` in scope. */
#define OPTION_HANDLER(name, type)                                                                 \
    static int name##_on(typeof(type) *self, const char *typed, const char *value,                 \
                         struct error *error);                                                     \
    static int name(void *target, const char *typed, const char *value, struct error *error)       \
    {                                                                                              \
        return name##_on(target, typed, value, error);                                             \
    }                                                                                              \
    static int name##_on(typeof(type) *self, __attribute__((unused)) const char *typed,            \
                         __attribute__((unused)) const char *value,                                \
                         __attribute__((unused)) struct error *error)

/* An option of another program, which users may type out of habit. */
struct foreign_option {
    char letter;      /* or 0 */
    const char *name; /* or NULL */
    const char *advice;
};

struct command_line {
    const char *usage; /* before the options in the help */
    const char *notes; /* after them */
    const struct option_table *tables;
    size_t table_count;
    struct paths *arguments; /* if set, it gets the other arguments one by one as well */
    const struct foreign_option *foreign; /* may be NULL */
    const char *commands;                 /* a line for each, if the program has any */
};

/* The first thing that a program does. Applies the options. `*words` gets the other arguments
 * joined by spaces, or NULL if there are none; the caller frees it. Returns 1 if --help,
 * --version or --list-options has been answered. */
int options_parse(const struct command_line *line, int count, char *arguments[], char **words,
                  struct error *error);

/* For a handler whose option takes one value that is not empty. */
int option_set_once(const char **field, const char *typed, const char *value, struct error *error);

/* For one that may be repeated, each time with another such value. */
int option_add(struct paths *values, const char *typed, const char *value, struct error *error);

/* A program's exit status: that of `error` if `result` is negative, or if standard output could not
 * be written, and otherwise `status`. */
enum status options_conclude(int result, enum status status, struct error *error);
