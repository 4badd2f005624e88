/* The table of settings. The settings file and the command lines are both read by it, so a new
 * setting needs a field in its struct and a row here.
 *
 * A key whose value is a list or a group has a reader of its own in file/. An option that stands
 * for no one field, such as -i, has a handler of its own in programs/. */
#pragma once

#include "config/settings.h"

/* The struct that has a setting's field. */
enum part {
    PART_TOP,
    PART_PORT,
    PART_CAPTURE,
    PART_GROUP,
    PART_RULE,
    PART_BUFFER,
    PART_KINDS,
};

enum setting_kind {
    SETTING_FLAG,
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_TIME,
    SETTING_DURATION, /* a time, or a bare number of seconds */
    SETTING_CHOICE,
    SETTING_TEXT,
    SETTING_PATH,    /* as a key it starts at the settings file's folder, and "" is none */
    SETTING_SOURCE,  /* the path of a file that each reload reads again */
    SETTING_SOURCES, /* a struct paths of such files; its key takes one or a list */
    SETTING_LIST,    /* its field counts or holds the items, and its option adds one */
};

/* A run of options in --help. A program takes all of a section's options or none. */
enum section {
    SECTION_NONE,
    SECTION_INPUT,
    SECTION_RUN,
    SECTION_OUTPUT,
    SECTION_FORWARD,
    SECTION_LISTS,
    SECTION_FLOWS,
    SECTION_IDS,
    SECTION_KERNEL,
    SECTION_EVENTS,
    SECTION_TUNING,
};

/* What a rule must have for a setting to have any effect. */
struct need {
    bool (*is_met)(const struct rule_settings *rule);
    const char *as_keys; /* these two follow "needs" in a message */
    const char *as_options;
};

struct setting {
    const char *key; /* NULL if it is only an option */
    enum setting_kind kind;
    enum part part;
    size_t offset;
    size_t size;

    uint64_t least;             /* of a number, a size or a time; the value of the first choice */
    uint64_t most;              /* of a number */
    const char *why_least;      /* for the message; may be NULL */
    const char *const *choices; /* up to a NULL */
    /* If set, it checks and stores the text in place of the kind's own validator. */
    int (*parse)(void *part, const char *what, const char *text, struct error *error);
    const struct need *needs;

    const char *example;  /* for a key whose value is of the wrong type */
    size_t origin_offset; /* of the rule's field that gets the key's place; 0 if there is none */
    bool needs_restart;   /* a reload cannot change it */

    struct {
        enum section section; /* SECTION_NONE if it is only a key */
        char letter;          /* or 0 */
        const char *name;     /* or NULL */
        const char *argument; /* NULL for a flag */
        const char *help;
    } option;
    bool option_clears; /* the flag */
    bool option_once;   /* it is refused if repeated or empty */
};

/* Within a section, in the order of --help. */
extern const struct setting setting_table[];
extern const size_t setting_count;

/* The string at an offset that a row gives. */
static inline char **part_text(void *part, size_t offset)
{
    return (char **)((char *)part + offset);
}

/* Checks `text` and stores its value in `part`. A flag's text is "true" or "false". `what` is the
 * key or the option, as a message should name it. */
int setting_parse(const struct setting *setting, void *part, const char *what, const char *text,
                  struct error *error);

/* Whether the field is other than zero or NULL. */
bool setting_is_set(const struct setting *setting, const void *part);

/* The key of a setting that differs between two parts and needs a restart, or NULL. */
const char *setting_find_restart(enum part kind, const void *was, const void *now);

/* Frees the strings that the table's rows have put in a part. */
void setting_free_texts(enum part kind, void *part);
