#include "config/file/buffers.h"

#include <stdlib.h>
#include <unistd.h>

#include "config/settings.h"

static int read_buffer(node *group, const struct filling *of_rule, struct error *error)
{
    static const struct key keys[] = {
        {"name", .kind = KIND_STRING},
        {0},
    };
    node *name = node_member(group, "name");
    if (check_kind(group, "each buffer", KIND_GROUP, "{ name = \"counts\"; size = \"4M\"; }",
                   error) ||
        (name ? check_kind(name, "name", KIND_STRING, NULL, error)
              : fail_usage(error, "each buffer needs a \"name\"")))
        return -1;
    struct filling filling = *of_rule;
    filling.part_kind = PART_BUFFER;
    struct buffer_settings *buffer = filling.part =
        rule_add_buffer(of_rule->part, node_text(name), error);
    if (!buffer)
        return -1;
    if (keys_read(keys, group, &filling, error))
        return KEY_FAILURE_IS_PLACED;
    /* Saving it is no reason to reload, nor a clash with the settings' files. */
    bool persists = buffer->file && buffer->save && file_is_same(buffer->save, buffer->file);
    if (buffer->file && !persists)
        paths_add(filling.files, buffer->file);
    if (persists && buffer->size_bytes && access(buffer->file, F_OK)) {
        free(buffer->file);
        buffer->file = NULL;
    }
    if (buffer->save && paths_have_file(filling.files, buffer->save))
        return fail_usage(error, "will not write %s: the settings use that file for something else",
                          buffer->save);
    return buffer_settle_size(buffer, error);
}

KEY_READER(read_buffers)
{
    node *group;
    int result = 0;
    for (size_t i = 0; result == 0 && (group = node_child(item, i)); i++)
        result = read_buffer(group, filling, error);
    return result;
}
