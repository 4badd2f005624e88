#include "config/file/keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/settings.h"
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

static const struct key *nearest(const struct key keys[], const char *name)
{
    const struct key *best = keys;
    for (const struct key *key = keys; key->name; key++)
        if (distance(name, key->name) < distance(name, best->name))
            best = key;
    return best;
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

int keys_read(const struct key keys[], node *group, const struct filling *filling,
              struct error *error)
{
    node *item;
    for (size_t i = 0; (item = node_child(group, i)); i++) {
        const struct key *key = nearest(keys, node_name(item));
        int result = strcmp(key->name, node_name(item))
                         ? fail_usage(error, "unknown key \"%s\"; did you mean \"%s\"?",
                                      node_name(item), key->name)
                         : check_kind(item, key->name, key->kind, key->example, error);
        if (result || (key->read && (result = key->read(key, item, filling, error))))
            return result == KEY_FAILURE_IS_PLACED ? -1 : fail_at(error, item, filling);
    }
    return 0;
}

static void *field(const struct key *key, const struct filling *filling)
{
    return (char *)filling->part + key->offset;
}

KEY_READER(read_flag)
{
    *(bool *)field(key, filling) = json_is_true(node_value(item));
    return 0;
}

KEY_READER(read_text)
{
    settings_set_text(field(key, filling), node_text(item));
    return 0;
}

KEY_READER(read_path)
{
    char **path = field(key, filling);
    free(*path);
    *path = *node_text(item) ? file_join(filling->folder, node_text(item)) : NULL;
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

KEY_READER(read_unsigned)
{
    uint64_t number = 0;
    int result = key_number(key, item, &number, error);
    *(unsigned *)field(key, filling) = (unsigned)number;
    return result;
}

KEY_READER(read_count)
{
    return key_number(key, item, field(key, filling), error);
}

KEY_READER(read_time)
{
    return parse_time(key->name, node_text(item), field(key, filling), error);
}

KEY_READER(read_size)
{
    uint64_t *size_bytes = field(key, filling);
    if (parse_size(key->name, node_text(item), size_bytes, error))
        return -1;
    if (*size_bytes < key->least)
        return fail_usage(error, "%s: \"%s\" is less than %" PRIu64 "M", key->name, node_text(item),
                          key->least / MIB);
    return 0;
}
