#include "config/file/load.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "config/endpoint.h"
#include "config/file/parts.h"

static int read_tunnel_port(node *port, const char *tunnel, struct settings *settings,
                            struct error *error)
{
    if (check_kind(port, tunnel, KIND_INTEGER, "[4788]", error))
        return -1;
    char *number = must(json_dumps(node_value(port), JSON_ENCODE_ANY));
    int result = tunnel_ports_add(&settings->tunnel_ports, tunnel, number, error);
    free(number);
    return result;
}

/* Each tunnel has a list of ports, or just one. */
static KEY_READER(read_tunnel_ports)
{
    node *tunnel;
    for (size_t i = 0; (tunnel = node_child(item, i)); i++) {
        bool is_list = node_kind(tunnel) == KIND_LIST;
        node *port = is_list ? node_child(tunnel, 0) : tunnel;
        for (size_t next = 1; port; port = is_list ? node_child(tunnel, next++) : NULL)
            if (read_tunnel_port(port, node_name(tunnel), filling->settings, error))
                return -1;
    }
    return 0;
}

static KEY_READER(read_flow_key)
{
    node *part;
    for (size_t i = 0; (part = node_child(item, i)); i++)
        if (check_kind(part, key->name, KIND_STRING, key->example, error) ||
            settings_add_flow_key(filling->settings, key->name, json_string_value(node_value(part)),
                                  error))
            return -1;
    return 0;
}

static const struct key top_keys[] = {
    {"flow_key", KIND_LIST, read_flow_key, .example = "[\"vlan\", \"tunnel\"]"},
    {"tunnel_ports", KIND_GROUP, read_tunnel_ports, .example = "{ vxlan = [4788]; }"},
    {"ports", KIND_LIST, .example = "( { name = \"tap\"; device = \"eth1\"; } )"},
    {"captures", KIND_LIST, .example = "( { name = \"hits\"; path = \"hits.pcap\"; } )"},
    {"groups", KIND_LIST, .example = "( { name = \"ids\"; members = [\"ids1\", \"ids2\"]; } )"},
    {"rules", KIND_LIST, .example = "( { name = \"all\"; to = [\"hits\"]; } )"},
    {0},
};

static const char *changed_port_key(const struct port_settings *was,
                                    const struct port_settings *now)
{
    if (!text_equals(was->name, now->name))
        return "name";
    /* Before the table, since the cores imply the queues. */
    if (was->core_count != now->core_count ||
        memcmp(was->cores, now->cores, sizeof now->cores) != 0)
        return "cores";
    return setting_find_restart(PART_PORT, was, now);
}

static const char *changed_top_key(const struct settings *was, const struct settings *now)
{
    const char *key = setting_find_restart(PART_TOP, was, now);
    return !key && was->port_count != now->port_count ? "ports" : key;
}

/* The member's place, or its group's if it has been left out. */
static node *member_or_group(node *group, const char *name)
{
    return node_member(group, name) ? node_member(group, name) : group;
}

static int refuse_restart(node *root, const struct filling *top, const struct settings *running,
                          struct error *error)
{
    const char *key = changed_top_key(running, top->settings);
    if (key) {
        fail_usage(error, "a change to \"%s\" needs a restart", key);
        return fail_at(error, member_or_group(root, key), top);
    }
    for (unsigned i = 0; i < running->port_count; i++) {
        if ((key = changed_port_key(&running->ports[i], &top->settings->ports[i]))) {
            fail_usage(
                error,
                "a change to \"%s\" of port \"%s\" needs a restart, as does any in \"ports\"", key,
                running->ports[i].name);
            return fail_at(error, member_or_group(node_child(node_member(root, "ports"), i), key),
                           top);
        }
    }
    return 0;
}

static int check_outputs(node *root, const struct filling *top, struct error *error)
{
    const struct settings *settings = top->settings;
    for (unsigned i = 0; i <= settings->capture_count; i++) {
        bool is_capture = i < settings->capture_count;
        const char *path = is_capture ? settings->captures[i].path : settings->events;
        if (!path)
            continue;
        const char *other = is_capture ? settings->events : NULL;
        bool clashes = other && (text_equals(path, other) || file_is_same(path, other));
        if (clashes || paths_have_file(top->files, path) ||
            (!is_capture && paths_have_file(&settings->inputs, path))) {
            fail_usage(error, "will not write %s: the settings use that file for something else",
                       path);
            return fail_at(error,
                           is_capture ? node_child(node_member(root, "captures"), i)
                                      : node_member(root, "events"),
                           top);
        }
    }
    return 0;
}

static int check_whole(node *root, const struct filling *top, const struct loading *loading,
                       struct error *error)
{
    struct settings *settings = top->settings;
    unsigned queues = 0;
    for (unsigned i = 0; i < settings->port_count; i++)
        queues += settings->ports[i].receive ? MAX(settings->ports[i].queues, 1) : 0;
    if (!settings->input && (queues == 0 || queues > MAX_QUEUES)) {
        fail_usage(error, "\"ports\" must have a port that receives, and at most %d queues in all",
                   MAX_QUEUES);
        return fail_at(error, member_or_group(root, "ports"), top);
    }
    if (!settings->input && settings->buffer_bytes &&
        settings->buffer_bytes < queues * MIN_QUEUE_BUFFER_BYTES) {
        fail_usage(error, "buffer must be at least %uM: 1M for each queue", queues);
        return fail_at(error, node_member(root, "buffer"), top);
    }
    if (!text_equals(settings->metrics, "") && endpoint_check(settings->metrics, error))
        return fail_at(error, node_member(root, "metrics"), top);
    if (!settings->rule_count)
        log_warning("%s has no rule, so nothing is kept", loading->path);
    if (check_outputs(root, top, error))
        return -1;
    return loading->running ? refuse_restart(root, top, loading->running, error) : 0;
}

/* Links are not followed, since a new version of the file may come by a changed one. */
static char *lasting_path(const char *path)
{
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    return file_absolute(path);
}

struct settings *settings_load(const struct loading *loading, struct error *error)
{
    json_t *root = tree_read(loading->path, loading->files, error);
    if (!root)
        return NULL;
    char *folder = file_folder_of(loading->path);
    struct settings *settings = settings_new();
    struct filling top = {.settings = settings,
                          .folder = folder,
                          .files = loading->files,
                          .part = settings,
                          .label = "",
                          .ignores_ports = loading->only_captures || loading->inputs->count,
                          .part_kind = PART_TOP};
    settings->service = true;
    settings->path = lasting_path(loading->path);
    settings_set_text(&settings->control, DEFAULT_CONTROL_PATH);
    for (size_t i = 0; i < loading->inputs->count; i++)
        settings_add_input(settings, loading->inputs->items[i]);
    if (keys_read(top_keys, root, &top, error) || parts_read(root, &top, error) ||
        (!loading->only_captures && check_whole(root, &top, loading, error))) {
        settings_free(settings);
        settings = NULL;
    } else if (settings->input) {
        /* A live link's buffer would take longer to touch than most files take to read. */
        settings->buffer_bytes = 0;
    }
    free(folder);
    json_decref(root);
    return settings;
}
