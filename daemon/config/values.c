/* Checks, stores and compares the values of settings, by their rows in the table. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "config/table.h"
#include "config/units.h"

static bool is_text(const struct setting *setting)
{
    return setting->kind == SETTING_TEXT || setting->kind == SETTING_PATH ||
           setting->kind == SETTING_SOURCE;
}

static const char *load_text(const struct setting *setting, const void *part)
{
    return *(char *const *)((const char *)part + setting->offset);
}

static uint64_t load_number(const struct setting *setting, const void *part)
{
    const void *field = (const char *)part + setting->offset;
    return setting->size == sizeof(bool)       ? *(const bool *)field
           : setting->size == sizeof(unsigned) ? *(const unsigned *)field
                                               : *(const uint64_t *)field;
}

static void store_number(const struct setting *setting, void *part, uint64_t number)
{
    void *field = (char *)part + setting->offset;
    if (setting->size == sizeof(bool))
        *(bool *)field = number;
    else if (setting->size == sizeof(unsigned))
        *(unsigned *)field = (unsigned)number;
    else
        *(uint64_t *)field = number;
}

static int parse_by_kind(const struct setting *setting, const char *what, const char *text,
                         uint64_t *number, struct error *error)
{
    int choice;
    switch (setting->kind) {
    case SETTING_FLAG:
        *number = strcmp(text, "true") == 0;
        return 0;
    case SETTING_CHOICE:
        if (parse_choice(what, text, setting->choices, &choice, error))
            return -1;
        *number = setting->least + (unsigned)choice;
        return 0;
    case SETTING_SIZE:
        return parse_size(what, text, number, error);
    case SETTING_TIME:
        return parse_time(what, text, number, error);
    case SETTING_DURATION:
        return parse_duration(what, text, number, error);
    default:
        return parse_number(what, text, setting->least, setting->most, number, error);
    }
}

/* For a size or a time. */
static int fail_too_small(const struct setting *setting, const char *what, const char *text,
                          struct error *error)
{
    if (setting->least == 1)
        return fail_usage(error, "%s: it must be above zero; leave it out for no limit", what);
    bool is_size = setting->kind == SETTING_SIZE;
    const char *why = setting->why_least;
    return fail_usage(error, "%s: \"%s\" is less than %" PRIu64 "%s%s%s", what, text,
                      setting->least / (is_size ? MIB : MS), is_size ? "M" : "ms", why ? ", " : "",
                      why ? why : "");
}

int setting_parse(const struct setting *setting, void *part, const char *what, const char *text,
                  struct error *error)
{
    if (setting->parse)
        return setting->parse(part, what, text, error);
    if (setting->kind == SETTING_SOURCES) {
        if (!*text)
            return fail_usage(error, "%s needs a value that is not empty", what);
        paths_add((struct paths *)((char *)part + setting->offset), text);
        return 0;
    }
    if (is_text(setting)) {
        settings_set_text(part_text(part, setting->offset), text);
        return 0;
    }
    uint64_t number;
    if (parse_by_kind(setting, what, text, &number, error))
        return -1;
    if (number < setting->least)
        return fail_too_small(setting, what, text, error);
    store_number(setting, part, number);
    return 0;
}

bool setting_is_set(const struct setting *setting, const void *part)
{
    return is_text(setting) ? load_text(setting, part) != NULL : load_number(setting, part) != 0;
}

static bool differs(const struct setting *setting, const void *was, const void *now)
{
    if (!is_text(setting))
        return memcmp((const char *)was + setting->offset, (const char *)now + setting->offset,
                      setting->size) != 0;
    const char *old_text = load_text(setting, was);
    const char *new_text = load_text(setting, now);
    return strcmp(old_text ? old_text : "", new_text ? new_text : "") != 0;
}

const char *setting_find_restart(enum part kind, const void *was, const void *now)
{
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->part == kind && row->needs_restart && differs(row, was, now))
            return row->key;
    return NULL;
}

void setting_free_texts(enum part kind, void *part)
{
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        if (row->part != kind)
            continue;
        if (is_text(row))
            free(*part_text(part, row->offset));
        if (row->kind == SETTING_SOURCES)
            paths_clear((struct paths *)((char *)part + row->offset));
        if (row->origin_offset)
            free(*part_text(part, row->origin_offset));
    }
}
