#include "config/file/load.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "base/log.h"
#include "config/file/parts.h"
#include "config/units.h"

#define TOP(member) .offset = offsetof(struct settings, member)

static KEY_READER(read_backend)
{
    return parse_choice(key->name, node_text(item), backend_names,
                        (int *)&filling->settings->backend, error);
}

static KEY_READER(read_idle)
{
    return parse_choice(key->name, node_text(item), idle_names, (int *)&filling->settings->idle,
                        error);
}

static KEY_READER(read_filter_timeout)
{
    return settings_set_filter_timeout(filling->settings, key->name, node_text(item), error);
}

static KEY_READER(read_control)
{
    const size_t most = sizeof((struct sockaddr_un){0}).sun_path - 1;
    read_path(key, item, filling, error);
    const char *path = filling->settings->control;
    if (path && strlen(path) > most)
        return fail_usage(error, "control: a socket's path can have at most %zu bytes", most);
    return 0;
}

static const struct key top_keys[] = {
    {"backend", KIND_STRING, .read = read_backend},
    {"opencl_device", KIND_STRING, read_text, TOP(opencl_device)},
    {"buffer", KIND_STRING, read_size, TOP(buffer_bytes), MIN_QUEUE_BUFFER_BYTES, 0, "\"1G\""},
    {"control", KIND_STRING, read_control, TOP(control)},
    {"metrics", KIND_STRING, read_text, TOP(metrics), .example = "\"127.0.0.1:9464\""},
    {"events", KIND_STRING, read_path, TOP(events)},
    {"event_rate", KIND_INTEGER, read_count, TOP(event_rate), 1, MAX_EVENT_RATE, NULL},
    {"flush_us", KIND_INTEGER, read_count, TOP(flush_us), 0, MAX_FLUSH_US, NULL},
    {"idle", KIND_STRING, .read = read_idle},
    {"watch", KIND_BOOLEAN, read_flag, TOP(watch)},
    {"filter_timeout", KIND_STRING, .read = read_filter_timeout, .example = "\"2s\""},
    {"flow_timeout", KIND_STRING, read_time, TOP(flow_timeout_ns), .example = "\"2m\""},
    {"max_flows", KIND_INTEGER, read_count, TOP(max_flows), 1, MAX_FLOWS, NULL},
    {"history_buffer", KIND_STRING, read_size, TOP(history_buffer_bytes), MIN_HISTORY_BUFFER_BYTES,
     0, "\"1G\""},
    {"eal", KIND_STRING, read_text, TOP(eal)},
    {"ports", KIND_LIST, .example = "( { name = \"tap\"; device = \"eth1\"; } )"},
    {"captures", KIND_LIST, .example = "( { name = \"hits\"; path = \"hits.pcap\"; } )"},
    {"rules", KIND_LIST, .example = "( { name = \"all\"; to = [\"hits\"]; } )"},
    {0},
};

static bool differ(const char *one, const char *other)
{
    return strcmp(one ? one : "", other ? other : "") != 0;
}

static const char *changed_port_key(const struct port_settings *was,
                                    const struct port_settings *now)
{
    return differ(was->name, now->name)           ? "name"
           : differ(was->device, now->device)     ? "device"
           : was->receive != now->receive         ? "receive"
           : was->promiscuous != now->promiscuous ? "promiscuous"
           : was->core_count != now->core_count ||
                   memcmp(was->cores, now->cores, sizeof now->cores) != 0
               ? "cores"
           : was->mtu != now->mtu                         ? "mtu"
           : was->timestamps != now->timestamps           ? "timestamps"
           : was->queues != now->queues                   ? "queues"
           : was->transmit_queues != now->transmit_queues ? "transmit_queues"
                                                          : NULL;
}

static const char *changed_top_key(const struct settings *was, const struct settings *now)
{
    return was->backend != now->backend                     ? "backend"
           : was->buffer_bytes != now->buffer_bytes         ? "buffer"
           : differ(was->control, now->control)             ? "control"
           : differ(was->metrics, now->metrics)             ? "metrics"
           : was->flush_us != now->flush_us                 ? "flush_us"
           : was->idle != now->idle                         ? "idle"
           : differ(was->opencl_device, now->opencl_device) ? "opencl_device"
           : differ(was->eal, now->eal)                     ? "eal"
           : was->port_count != now->port_count             ? "ports"
                                                            : NULL;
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
        bool clashes = other && (!differ(path, other) || file_is_same(path, other));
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
    if (differ(settings->metrics, "") && loading->check_address(settings->metrics, error))
        return fail_at(error, node_member(root, "metrics"), top);
    if (!settings->rule_count)
        log_warning("%s has no rule, so nothing is kept", loading->path);
    if (check_outputs(root, top, error))
        return -1;
    return loading->running ? refuse_restart(root, top, loading->running, error) : 0;
}

struct settings *settings_load(const struct loading *loading, struct error *error)
{
    json_t *root = tree_read(loading->path, loading->files, error);
    if (!root)
        return NULL;
    char *folder = file_folder_of(loading->path);
    struct settings *settings = settings_new();
    struct filling top = {settings, folder, loading->files,
                          settings, "",     loading->only_captures || loading->inputs->count};
    settings->service = true;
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
