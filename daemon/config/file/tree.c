#include "config/file/tree.h"

#include <libconfig.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "config/file/expand.h"

#define PARSE_LIMIT_S 5
#define DEPTH_MAX 8

struct parse {
    const struct expansion *expansion;
    char *complaint;
};

static json_t *node_of(struct parse *parse, const config_setting_t *setting, unsigned depth);

/* NULL for text that is not UTF-8, a number that is not finite, or nesting too deep. */
static json_t *value_of(struct parse *parse, const config_setting_t *setting, unsigned depth,
                        enum kind *kind)
{
    switch (config_setting_type(setting)) {
    case CONFIG_TYPE_STRING:
        *kind = KIND_STRING;
        return json_string(config_setting_get_string(setting));
    case CONFIG_TYPE_INT:
    case CONFIG_TYPE_INT64:
        *kind = KIND_INTEGER;
        return json_integer(config_setting_get_int64(setting));
    case CONFIG_TYPE_FLOAT:
        *kind = KIND_REAL;
        return json_real(config_setting_get_float(setting));
    case CONFIG_TYPE_BOOL:
        *kind = KIND_BOOLEAN;
        return json_boolean(config_setting_get_bool(setting));
    default:
        *kind = config_setting_is_group(setting) ? KIND_GROUP : KIND_LIST;
        json_t *children = depth < DEPTH_MAX ? json_array() : NULL;
        for (int i = 0; children && i < config_setting_length(setting); i++)
            json_array_append_new(
                children, node_of(parse, config_setting_get_elem(setting, (unsigned)i), depth + 1));
        return children;
    }
}

static json_t *node_of(struct parse *parse, const config_setting_t *setting, unsigned depth)
{
    enum kind kind;
    char *place = expansion_place(parse->expansion, config_setting_source_line(setting));
    json_t *value = value_of(parse, setting, depth, &kind);
    if (!value && !parse->complaint)
        parse->complaint = text_format("%s: %s", place,
                                       kind == KIND_STRING ? "the text is not UTF-8"
                                       : kind == KIND_REAL ? "the number is too large"
                                                           : "the brackets are nested too deeply");
    json_t *item = json_pack("{so si so* ss*}", "place", json_text(place), "kind", kind, "value",
                             value, "name", config_setting_name(setting));
    free(place);
    return item;
}

static void parse_in_child(FILE *out, const void *context)
{
    struct parse parse = {.expansion = context};
    config_t config;
    json_t *root = NULL;
    config_init(&config);
    if (config_read_string(&config, parse.expansion->text.data)) {
        root = node_of(&parse, config_root_setting(&config), 0);
    } else {
        unsigned line = (unsigned)config_error_line(&config);
        char *place = expansion_place(parse.expansion, line);
        char *quote = expansion_quote(parse.expansion, line);
        parse.complaint =
            text_format("%s: %s%s%s", place, config_error_text(&config), *quote ? ": " : "", quote);
        free(quote);
        free(place);
    }
    json_dumpf(parse.complaint ? json_text(parse.complaint) : root, out,
               JSON_COMPACT | JSON_ENCODE_ANY);
    free(parse.complaint);
}

static json_t *parse_expansion(const struct expansion *expansion, const char *path,
                               struct error *error)
{
    struct bytes output;
    enum subprocess_end outcome =
        subprocess_run(parse_in_child, expansion, PARSE_LIMIT_S * SECOND, &output, error);
    if (outcome == SUBPROCESS_DIED)
        fail_usage(error, "%s: libconfig crashed on it", path);
    if (outcome == SUBPROCESS_TOO_SLOW)
        fail_usage(error, "%s: libconfig needs more than %d s to read it", path, PARSE_LIMIT_S);
    if (outcome != SUBPROCESS_DONE)
        return NULL;
    json_t *answer = must(json_loadb(output.data, output.size, JSON_DECODE_ANY, NULL));
    free(output.data);
    if (!json_is_string(answer))
        return answer;
    fail_usage(error, "%s", json_string_value(answer));
    json_decref(answer);
    return NULL;
}

json_t *tree_read(const char *path, struct paths *files, struct error *error)
{
    struct expansion expansion;
    json_t *root =
        expansion_make(&expansion, path, error) ? NULL : parse_expansion(&expansion, path, error);
    paths_add_all(files, &expansion.files);
    expansion_clear(&expansion);
    return root;
}

node *node_member(node *group, const char *name)
{
    node *member;
    for (size_t i = 0; (member = node_child(group, i)); i++)
        if (node_name(member) && strcmp(node_name(member), name) == 0)
            break;
    return member;
}
