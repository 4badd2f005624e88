#include "config/file/keys.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "config/units.h"

#define KEY_MAX_BYTES 64

/* The fewest insertions, deletions and changes that make one word of the other. */
static size_t distance(const char *typed, const char *known)
{
    size_t row[KEY_MAX_BYTES + 1];
    size_t length = strnlen(known, KEY_MAX_BYTES);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < KEY_MAX_BYTES; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t changed = diagonal + (strncasecmp(typed + i, known + j, 1) != 0);
            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, MIN(row[j], diagonal) + 1);
        }
    }
    return row[length];
}

static int fail_unknown(const struct key keys[], enum part part, const char *name,
                        struct error *error)
{
    const char *best = keys->name;
    for (const struct key *key = keys; key->name; key++)
        if (distance(name, key->name) < distance(name, best))
            best = key->name;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->part == part && row->key && distance(name, row->key) < distance(name, best))
            best = row->key;
    return fail_usage(error, "unknown key \"%s\"; did you mean \"%s\"?", name, best);
}

int fail_at(struct error *error, node *item, const struct filling *filling)
{
    fail_usage(error, "%s: %s%s", node_place(item), filling->label, error->text);
    return -1;
}

int check_kind(node *item, const char *what, enum kind kind, const char *example,
               struct error *error)
{
    static const char *const kinds[] = {
        [KIND_GROUP] = "a group in braces",
        [KIND_LIST] = "a list",
        [KIND_STRING] = "a string in quotes",
        [KIND_INTEGER] = "a whole number",
        [KIND_REAL] = "a number",
        [KIND_BOOLEAN] = "true or false",
    };
    if (node_kind(item) == kind)
        return 0;
    return fail_usage(error, "%s must be %s%s%s", what, kinds[kind], example ? ", such as " : "",
                      example ? example : "");
}

static int read_path(const struct setting *setting, const char *typed,
                     const struct filling *filling, struct error *error)
{
    char **field = part_text(filling->part, setting->offset);
    free(*field);
    *field = NULL;
    if (!*typed)
        return 0;
    char *path = file_join(filling->folder, typed);
    int result = setting_parse(setting, filling->part, setting->key, path, error);
    free(path);
    return result;
}

/* A pipe could hold a reload up for ever. */
static int read_source(const struct setting *setting, const char *typed,
                       const struct filling *filling, struct error *error)
{
    struct stat status;
    char *path = file_join(filling->folder, typed);
    paths_add(filling->files, path);
    int result = !*typed || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
                     ? fail_usage(error, "%s: \"%s\" is not an ordinary file", setting->key, typed)
                     : setting_parse(setting, filling->part, setting->key, path, error);
    free(path);
    return result;
}

static int read_sources(const struct setting *setting, node *item, const struct filling *filling,
                        struct error *error)
{
    node *path;
    if (!node_child(item, 0))
        return fail_usage(error, "%s needs at least one file", setting->key);
    for (size_t i = 0; (path = node_child(item, i)); i++)
        if (check_kind(path, "each file", KIND_STRING, NULL, error) ||
            read_source(setting, node_text(path), filling, error))
            return -1;
    return 0;
}

static int read_setting(const struct setting *setting, node *item, const struct filling *filling,
                        struct error *error)
{
    enum kind kind = setting->kind == SETTING_FLAG     ? KIND_BOOLEAN
                     : setting->kind == SETTING_NUMBER ? KIND_INTEGER
                                                       : KIND_STRING;
    bool is_several = setting->kind == SETTING_SOURCES && node_kind(item) == KIND_LIST;
    if (!is_several && check_kind(item, setting->key, kind, setting->example, error))
        return -1;
    if (setting->origin_offset) {
        const struct rule_settings *rule = filling->part;
        *part_text(filling->part, setting->origin_offset) =
            text_format("%s: rule \"%s\"", node_place(item), rule->name);
    }
    if (setting->kind == SETTING_PATH)
        return read_path(setting, node_text(item), filling, error);
    if (is_several)
        return read_sources(setting, item, filling, error);
    if (setting->kind == SETTING_SOURCE || setting->kind == SETTING_SOURCES)
        return read_source(setting, node_text(item), filling, error);
    char *text = kind == KIND_STRING ? text_copy(node_text(item))
                                     : must(json_dumps(node_value(item), JSON_ENCODE_ANY));
    int result = setting_parse(setting, filling->part, setting->key, text, error);
    free(text);
    return result;
}

static int read_item(const struct key keys[], node *item, const struct filling *filling,
                     struct error *error)
{
    const char *name = node_name(item);
    for (const struct key *key = keys; key->name; key++) {
        if (strcmp(key->name, name) != 0)
            continue;
        if (check_kind(item, name, key->kind, key->example, error))
            return -1;
        return key->read ? key->read(key, item, filling, error) : 0;
    }
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->part == filling->part_kind && row->key && strcmp(row->key, name) == 0)
            return read_setting(row, item, filling, error);
    return fail_unknown(keys, filling->part_kind, name, error);
}

int keys_read(const struct key keys[], node *group, const struct filling *filling,
              struct error *error)
{
    node *item;
    for (size_t i = 0; (item = node_child(group, i)); i++) {
        int result = read_item(keys, item, filling, error);
        if (result)
            return result == KEY_FAILURE_IS_PLACED ? -1 : fail_at(error, item, filling);
    }
    return 0;
}

int key_number(const struct key *key, node *item, uint64_t *number, struct error *error)
{
    if (check_kind(item, key->name, KIND_INTEGER, NULL, error))
        return -1;
    char *digits = text_format("%" JSON_INTEGER_FORMAT, json_integer_value(node_value(item)));
    int result = parse_number(key->name, digits, key->least, key->most, number, error);
    free(digits);
    return result;
}
