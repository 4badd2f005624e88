#include "config/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "config/settings.h"
#include "config/units.h"

int pair_add_define(void *part, const char *what, const char *text, struct error *error)
{
    size_t length = strcspn(text, "=");
    char *name = must(strndup(text, length));
    int result = rule_add_define(part, name, text[length] ? text + length + 1 : "1", error);
    free(name);
    return result ? fail_within(error, "%s", what) : 0;
}

/* Returns what follows the "=", and the name in a string that the caller frees. */
static const char *split_pair(const char *what, const char *text, char **name, struct error *error)
{
    const char *sign = strchr(text, '=');
    if (!sign || !sign[1]) {
        fail_usage(error, "%s: \"%s\" needs a name, \"=\" and a value", what, text);
        return NULL;
    }
    *name = must(strndup(text, (size_t)(sign - text)));
    return sign + 1;
}

int pair_add_tunnel_port(void *part, const char *what, const char *text, struct error *error)
{
    char *name = NULL;
    const char *number = split_pair(what, text, &name, error);
    if (!number)
        return -1;
    int result = tunnel_ports_add(&((struct settings *)part)->tunnel_ports, name, number, error);
    free(name);
    return result ? fail_within(error, "%s", what) : 0;
}

static int add_buffer(struct rule_settings *rule, const char *what, const char *text, bool is_file,
                      struct error *error)
{
    char *name = NULL;
    const char *rest = split_pair(what, text, &name, error);
    struct buffer_settings *buffer = rest ? rule_add_buffer(rule, name, error) : NULL;
    free(name);
    if (!buffer || (!is_file && parse_size(what, rest, &buffer->size_bytes, error)))
        return -1;
    buffer->file = is_file ? text_copy(rest) : NULL;
    return buffer_settle_size(buffer, error);
}

int pair_add_zeroed_buffer(void *part, const char *what, const char *text, struct error *error)
{
    return add_buffer(part, what, text, false, error);
}

int pair_add_loaded_buffer(void *part, const char *what, const char *text, struct error *error)
{
    return add_buffer(part, what, text, true, error);
}

int pair_save_buffer(void *part, const char *what, const char *text, struct error *error)
{
    struct rule_settings *rule = part;
    char *name = NULL;
    const char *path = split_pair(what, text, &name, error);
    if (!path)
        return -1;
    struct buffer_settings *buffer = rule->buffers;
    while (buffer < rule->buffers + rule->buffer_count && strcmp(buffer->name, name) != 0)
        buffer++;
    int result = 0;
    if (buffer == rule->buffers + rule->buffer_count)
        result = fail_usage(error, "%s: no buffer \"%s\" has been given before it", what, name);
    else if (buffer->save)
        result = fail_usage(error, "%s can be given only once", what);
    else
        buffer->save = text_copy(path);
    free(name);
    return result;
}
