#include "config/file/parts.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/event.h"
#include "base/thread.h"
#include "config/file/buffers.h"
#include "config/file/captures.h"
#include "config/settings.h"

static unsigned count_sinks(const struct settings *settings)
{
    return settings->capture_count + settings->port_count + settings->group_count;
}

/* Captures come first, as they do among the destinations. */
static struct sink_ref nth_sink(const struct settings *settings, unsigned number)
{
    unsigned port = number - settings->capture_count;
    return number < settings->capture_count ? (struct sink_ref){SINK_CAPTURE, number}
           : port < settings->port_count
               ? (struct sink_ref){SINK_PORT, port}
               : (struct sink_ref){SINK_GROUP, port - settings->port_count};
}

static bool find_sink(const struct settings *settings, const char *name, struct sink_ref *sink_ref)
{
    for (unsigned i = 0; i < count_sinks(settings); i++) {
        *sink_ref = nth_sink(settings, i);
        if (strcmp(settings_sink_name(settings, *sink_ref), name) == 0)
            return true;
    }
    return false;
}

static int find_or_explain(const struct settings *settings, node *item, bool ports_only,
                           struct sink_ref *sink_ref, struct error *error)
{
    if (check_kind(item, "each name", KIND_STRING, NULL, error))
        return -1;
    if (find_sink(settings, node_text(item), sink_ref) &&
        (sink_ref->kind == SINK_PORT || !ports_only))
        return 0;
    char known[512] = "";
    for (unsigned i = 0; i < count_sinks(settings); i++) {
        size_t used = strlen(known);
        if (!ports_only || nth_sink(settings, i).kind == SINK_PORT)
            snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "",
                     settings_sink_name(settings, nth_sink(settings, i)));
    }
    fail_usage(error, "no %s \"%s\" (known: %s)", ports_only ? "port" : "destination",
               node_text(item), *known ? known : "none");
    return -1;
}

static KEY_READER(read_cores)
{
    struct port_settings *port = filling->part;
    uint64_t number;
    for (node *core; (core = node_child(item, port->core_count));) {
        if (port->core_count == MAX_QUEUES)
            return fail_usage(error, "there can be at most %d cores", MAX_QUEUES);
        if (key_number(key, core, &number, error))
            return -1;
        if (!filling->ignores_ports && thread_check_core((unsigned)number, error))
            return -1;
        port->cores[port->core_count++] = (uint16_t)number;
    }
    return 0;
}

static int read_port(node *group, struct filling *filling, const char *name, struct error *error)
{
    static const struct key keys[] = {
        {"name", .kind = KIND_STRING},
        {"cores", KIND_LIST, read_cores, 0, CPU_SETSIZE - 1, "[2, 3]"},
        {0},
    };
    struct settings *settings = filling->settings;
    struct port_settings *port = filling->part = settings_add_port(settings, name, "", error);
    if (!port)
        return fail_at(error, group, filling);
    if (keys_read(keys, group, filling, error))
        return -1;
    const struct port_settings *twin = settings->ports;
    while (strcmp(twin->device, port->device) != 0)
        twin++;
    port->queues = port->queues ? port->queues : port->core_count;
    if (!*port->device)
        fail_usage(error, "it needs a device");
    else if (twin != port)
        fail_usage(error, "port \"%s\" has the device %s already", twin->name, port->device);
    else if (port->core_count && port->core_count != port->queues)
        fail_usage(error, "cores must name one core for each of its %u queues", port->queues);
    else
        return 0;
    return fail_at(error, group, filling);
}

static KEY_READER(read_members)
{
    struct sink_ref member;
    node *name;
    for (size_t i = 0; (name = node_child(item, i)); i++)
        if (find_or_explain(filling->settings, name, false, &member, error) ||
            group_add_member(filling->settings, filling->part, member, error))
            return -1;
    return 0;
}

static int read_group(node *group, struct filling *filling, const char *name, struct error *error)
{
    static const struct key keys[] = {
        {"name", .kind = KIND_STRING},
        {"members", KIND_LIST, read_members, .example = "[\"ids1\", \"ids2\"]"},
        {0},
    };
    if (!(filling->part = settings_add_group(filling->settings, name, error)))
        return fail_at(error, group, filling);
    if (keys_read(keys, group, filling, error))
        return -1;
    if (node_child(node_member(group, "members"), 0))
        return 0;
    fail_usage(error, "it needs members");
    return fail_at(error, group, filling);
}

static KEY_READER(read_from)
{
    struct rule_settings *rule = filling->part;
    struct sink_ref sink_ref;
    node *name;
    for (size_t i = 0; (name = node_child(item, i)); i++) {
        if (find_or_explain(filling->settings, name, true, &sink_ref, error))
            return -1;
        if (!filling->settings->ports[sink_ref.index].receive)
            return fail_usage(error, "port \"%s\" does not receive", node_text(name));
        rule->from |= 1u << sink_ref.index;
    }
    return rule->from ? 0
                      : fail_usage(error, "from names no port; leave it out to mean all of them");
}

static KEY_READER(read_to)
{
    struct sink_ref sink_refs[MAX_SINKS];
    node *name;
    for (size_t i = 0; (name = node_child(item, i)); i++)
        if (find_or_explain(filling->settings, name, false, sink_refs, error) ||
            rule_add_sink(filling->settings, filling->part, sink_refs[0], error))
            return -1;
    return settings_list_sinks(filling->settings, sink_refs, error) < 0 ? -1 : 0;
}

static KEY_READER(read_defines)
{
    node *define;
    for (size_t i = 0; (define = node_child(item, i)); i++) {
        enum kind kind = node_kind(define);
        if (kind == KIND_GROUP || kind == KIND_LIST)
            return fail_usage(error, "%s must be a number, true, false or a string of C",
                              node_name(define));
        char *text = kind == KIND_STRING    ? text_copy(node_text(define))
                     : kind == KIND_BOOLEAN ? text_format("%d", json_is_true(node_value(define)))
                                            : must(json_dumps(node_value(define), JSON_ENCODE_ANY));
        int result = rule_add_define(filling->part, node_name(define), text, error);
        free(text);
        if (result)
            return -1;
    }
    return 0;
}

static int check_need(node *group, const char *key, bool is_met, const char *need,
                      const struct filling *filling, struct error *error)
{
    if (is_met || !node_member(group, key))
        return 0;
    fail_usage(error, "%s needs %s", key, need);
    return fail_at(error, node_member(group, key), filling);
}

/* Refuses keys that would have no effect. */
static int check_needs(node *group, const struct filling *filling, struct error *error)
{
    const struct rule_settings *rule = filling->part;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (row->key && row->needs &&
            check_need(group, row->key, row->needs->is_met(rule), row->needs->as_keys, filling,
                       error))
            return -1;
    if (check_need(group, "history", rule->to_count, "a destination in to", filling, error) ||
        check_need(group, "cutoff_encrypted", rule->to_count || !rule->cutoff_encrypted,
                   "a destination in to", filling, error))
        return -1;
    return check_need(group, "cutoff", rule->to_count, "a destination in to", filling, error);
}

static int read_rule(node *group, struct filling *filling, const char *name, struct error *error)
{
    static const struct key keys[] = {
        {"name", .kind = KIND_STRING},
        {"from", KIND_LIST, read_from, .example = "[\"tap\"]"},
        {"to", KIND_LIST, read_to, .example = "[\"hits\"]"},
        {"except", KIND_LIST, .example = "[\"backups\"]"},
        {"defines", KIND_GROUP, read_defines, .example = "{ THRESHOLD = 7; }"},
        {"buffers", KIND_LIST, read_buffers,
         .example = "( { name = \"counts\"; size = \"4M\"; } )"},
        {0},
    };
    struct rule_settings *rule = filling->part = settings_add_rule(filling->settings, name, error);
    if (!rule)
        return fail_at(error, group, filling);
    if (keys_read(keys, group, filling, error))
        return -1;
    if (check_needs(group, filling, error))
        return -1;
    return rule_check_records(rule, error) ? fail_at(error, group, filling) : 0;
}

static int read_except(struct settings *settings, unsigned number, node *names, struct error *error)
{
    node *name;
    for (size_t i = 0; (name = node_child(names, i)); i++) {
        if (check_kind(name, "each name", KIND_STRING, NULL, error))
            return -1;
        unsigned other = 0;
        while (other < settings->rule_count &&
               strcmp(settings->rules[other].name, node_text(name)) != 0)
            other++;
        if (other == settings->rule_count)
            return fail_usage(error, "except: there is no rule \"%s\"", node_text(name));
        if (settings_add_except(settings, number, other, error))
            return -1;
    }
    return 0;
}

static int fail_in_rule(node *item, const struct rule_settings *rule, struct error *error)
{
    return fail_within(error, "%s: rule \"%s\"", node_place(item), rule->name);
}

/* A rule may name one that comes after it. */
static int relate_rules(node *groups, struct settings *settings, struct error *error)
{
    for (unsigned i = 0; i < settings->rule_count; i++) {
        node *names = node_member(node_child(groups, i), "except");
        if (read_except(settings, i, names, error))
            return fail_in_rule(names, &settings->rules[i], error);
    }
    for (unsigned i = 0; i < settings->rule_count; i++) {
        const struct rule_settings *rule = &settings->rules[i];
        if (rule->to_count || rule->event || rule->kernel || rule->is_excepted)
            continue;
        fail_usage(error, "it does nothing: it needs to, event = true, or a kernel");
        return fail_in_rule(node_child(groups, i), rule, error);
    }
    return 0;
}

static int check_name(const struct settings *settings, const char *name, bool is_rule,
                      struct error *error)
{
    bool plain = *name && strlen(name) <= NAME_MAX_BYTES;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        plain &= *at >= ' ' && *at != 0x7f && !(at[0] == 0xc2 && at[1] < 0xa0);
    if (!plain)
        return fail_usage(error, "a name must have 1 to %d bytes and no control character",
                          NAME_MAX_BYTES);
    bool taken = !is_rule && find_sink(settings, name, &(struct sink_ref){0});
    for (unsigned i = 0; is_rule && i < settings->rule_count; i++)
        taken |= strcmp(settings->rules[i].name, name) == 0;
    if (taken)
        return fail_usage(error, "there is a %s named \"%s\" already",
                          is_rule ? "rule" : "port, capture or group", name);
    return 0;
}

static const struct list {
    const char *key;
    const char *noun;
    enum part part_kind;
    int (*read)(node *group, struct filling *filling, const char *name, struct error *error);
} lists[] = {{"ports", "port", PART_PORT, read_port},
             {"captures", "capture", PART_CAPTURE, read_capture},
             {"groups", "group", PART_GROUP, read_group},
             {"rules", "rule", PART_RULE, read_rule}};

static int read_part(const struct list *list, node *group, const struct filling *top,
                     struct error *error)
{
    char label[NAME_MAX_BYTES + 32];
    snprintf(label, sizeof label, "each %s", list->noun);
    if (check_kind(group, label, KIND_GROUP, NULL, error))
        return fail_at(error, group, top);
    node *name = node_member(group, "name");
    if (!name) {
        fail_usage(error, "%s needs a \"name\"", label);
        return fail_at(error, group, top);
    }
    if (check_kind(name, "name", KIND_STRING, NULL, error) ||
        check_name(top->settings, node_text(name), list->part_kind == PART_RULE, error))
        return fail_at(error, name, top);
    snprintf(label, sizeof label, "%s \"%s\": ", list->noun, node_text(name));
    struct filling filling = *top;
    filling.label = label;
    filling.part_kind = list->part_kind;
    return list->read(group, &filling, node_text(name), error);
}

int parts_read(node *root, const struct filling *top, struct error *error)
{
    for (const struct list *list = lists; list < lists + COUNT_OF(lists); list++) {
        node *group;
        for (size_t i = 0; (group = node_child(node_member(root, list->key), i)); i++)
            if (read_part(list, group, top, error))
                return -1;
    }
    return relate_rules(node_member(root, "rules"), top->settings, error);
}
