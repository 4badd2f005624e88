#include "config/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <pcap/dlt.h>

#include "base/clock.h"
#include "base/event.h"
#include "base/file.h"
#include "config/bucket.h"
#include "config/table.h"
#include "config/units.h"

/* A file waits for room, so its buffer need only keep the worker busy, and it is quick to touch. */
#define FILE_BUFFER_BYTES (16 * MIB)
#define LIVE_BUFFER_BYTES (256 * MIB)
#define LIVE_QUEUE_BUFFER_BYTES (128 * MIB)

const char *const backend_names[] = {"auto", "cuda", "cpu", "opencl", NULL};
const char *const list_names[] = {"addresses", "domains", "strings", "regexes", "indicators", NULL};

const struct port_settings port_defaults = {
    .transmit_queues = 1, .dlt = DLT_OF_DEVICE, .receive = true, .promiscuous = true};

struct settings *settings_new(void)
{
    struct settings *settings = allocate(sizeof *settings);
    settings->assumed_dlt = DLT_EN10MB;
    settings->flush_us = 1000;
    settings->event_rate = 100;
    settings->filter_timeout_ns = 2 * SECOND;
    settings->max_flows = 4000000;
    settings->history_buffer_bytes = GIB;
    return settings;
}

int settings_add_except(struct settings *settings, unsigned rule, unsigned other,
                        struct error *error)
{
    struct rule_settings *rules = settings->rules;
    if (rule == other || rules[rule].is_excepted || rules[other].except)
        return fail_usage(error, "the rule \"%s\" cannot both have except and be named in one",
                          rules[rules[rule].is_excepted ? rule : other].name);
    rules[rule].except |= UINT64_C(1) << other;
    rules[other].is_excepted = true;
    unsigned histories = 0;
    for (unsigned i = 0; i < settings->rule_count; i++)
        histories += rules[i].except && rules[i].history_ns;
    return histories > MAX_EXCEPTING_HISTORIES
               ? fail_usage(error, "at most %d rules can have both except and history",
                            MAX_EXCEPTING_HISTORIES)
               : 0;
}

int settings_add_flow_key(void *settings, const char *what, const char *text, struct error *error)
{
    static const char *const names[] = {"vlan", "tunnel", NULL};
    char *copy = text_copy(text);
    int result = 0;
    int part = 0;
    for (char *rest = copy; rest && result == 0;)
        if ((result = parse_choice(what, strsep(&rest, ","), names, &part, error)) == 0)
            ((struct settings *)settings)->flow_key |= 1u << part;
    free(copy);
    return result;
}

static void free_rule(struct rule_settings *rule)
{
    for (unsigned i = 0; i < rule->define_count; i++) {
        free(rule->defines[i].name);
        free(rule->defines[i].value);
    }
    for (unsigned i = 0; i < rule->buffer_count; i++) {
        free(rule->buffers[i].name);
        setting_free_texts(PART_BUFFER, &rule->buffers[i]);
    }
    free(rule->name);
    setting_free_texts(PART_RULE, rule);
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    for (unsigned i = 0; i < settings->port_count; i++) {
        free(settings->ports[i].name);
        setting_free_texts(PART_PORT, &settings->ports[i]);
    }
    for (unsigned i = 0; i < settings->capture_count; i++)
        capture_clear(&settings->captures[i]);
    for (unsigned i = 0; i < settings->group_count; i++)
        free(settings->groups[i].name);
    for (unsigned i = 0; i < settings->rule_count; i++)
        free_rule(&settings->rules[i]);
    setting_free_texts(PART_TOP, settings);
    paths_clear(&settings->inputs);
    free(settings->input);
    free(settings->path);
    free(settings);
}

static int check_room(unsigned count, unsigned most, const char *things, struct error *error)
{
    return count < most ? 0 : fail_usage(error, "there can be at most %u %s", most, things);
}

struct port_settings *settings_add_port(struct settings *settings, const char *name,
                                        const char *device, struct error *error)
{
    if (check_room(settings->port_count, MAX_PORTS, "ports", error))
        return NULL;
    struct port_settings *port = &settings->ports[settings->port_count++];
    *port = port_defaults;
    port->name = text_copy(name);
    port->device = text_copy(device);
    return port;
}

void settings_add_input(struct settings *settings, const char *path)
{
    struct paths *inputs = &settings->inputs;
    paths_append(inputs, path);
    free(settings->input);
    settings->input = inputs->count == 1
                          ? text_copy(path)
                          : text_format("%s and %zu more", inputs->items[0], inputs->count - 1);
}

struct capture_settings *settings_add_capture(struct settings *settings, const char *name,
                                              const char *path, struct error *error)
{
    if (check_room(settings->capture_count + settings->group_count, MAX_SINKS, "destinations",
                   error))
        return NULL;
    struct capture_settings *capture = &settings->captures[settings->capture_count++];
    *capture = (struct capture_settings){.name = text_copy(name),
                                         .settings_path = text_copy(settings->path)};
    capture_set_path(capture, path);
    return capture;
}

struct group_settings *settings_add_group(struct settings *settings, const char *name,
                                          struct error *error)
{
    if (check_room(settings->group_count, MAX_GROUPS, "groups", error) ||
        check_room(settings->capture_count + settings->group_count, MAX_SINKS, "destinations",
                   error))
        return NULL;
    struct group_settings *group = &settings->groups[settings->group_count++];
    group->name = text_copy(name);
    return group;
}

struct rule_settings *settings_add_rule(struct settings *settings, const char *name,
                                        struct error *error)
{
    if (check_room(settings->rule_count, MAX_RULES, "rules", error))
        return NULL;
    struct rule_settings *rule = &settings->rules[settings->rule_count++];
    rule->name = text_copy(name);
    return rule;
}

int group_add_member(const struct settings *settings, struct group_settings *group,
                     struct sink_ref member, struct error *error)
{
    const char *name = settings_sink_name(settings, member);
    if (member.kind == SINK_GROUP)
        return fail_usage(error, "\"%s\" is a group; a member is a port or a capture", name);
    if (group->members[member.kind] >> member.index & 1)
        return fail_usage(error, "\"%s\" is named twice", name);
    group->members[member.kind] |= 1u << member.index;
    return 0;
}

int rule_add_sink(const struct settings *settings, struct rule_settings *rule,
                  struct sink_ref sink_ref, struct error *error)
{
    if (check_room(rule->to_count, MAX_SINKS, "destinations", error))
        return -1;
    rule->to[rule->to_count++] = sink_ref;
    rule->reached[sink_ref.kind] |= 1u << sink_ref.index;
    for (int kind = 0; sink_ref.kind == SINK_GROUP && kind < SINK_GROUP; kind++)
        rule->reached[kind] |= settings->groups[sink_ref.index].members[kind];
    return 0;
}

static int check_identifier(const char *name, struct error *error)
{
    return text_is_identifier(name) ? 0 : fail_usage(error, "\"%s\" is not a C identifier", name);
}

int rule_add_define(struct rule_settings *rule, const char *name, const char *value,
                    struct error *error)
{
    if (check_room(rule->define_count, MAX_DEFINES, "defines", error) ||
        check_identifier(name, error))
        return -1;
    size_t length = strlen(value);
    while (length && isspace((unsigned char)value[length - 1]))
        length--;
    if (strpbrk(value, "\r\n") || strstr(value, "/*") || (length && value[length - 1] == '\\'))
        return fail_usage(error, "the value of %s must be one line of C with no comment", name);
    rule->defines[rule->define_count++] = (struct define){text_copy(name), text_copy(value)};
    return 0;
}

int rule_set_function(struct rule_settings *rule, const char *name, struct error *error)
{
    if (check_identifier(name, error))
        return -1;
    settings_set_text(&rule->function, name);
    return 0;
}

struct buffer_settings *rule_add_buffer(struct rule_settings *rule, const char *name,
                                        struct error *error)
{
    bool is_taken = false;
    for (unsigned i = 0; i < rule->buffer_count; i++)
        is_taken |= strcmp(rule->buffers[i].name, name) == 0;
    if (is_taken || !*name || strlen(name) > NAME_MAX_BYTES) {
        fail_usage(error, "each buffer needs a name of its own, of 1 to %d bytes", NAME_MAX_BYTES);
        return NULL;
    }
    if (check_room(rule->buffer_count, MAX_BUFFERS, "buffers", error))
        return NULL;
    rule->buffers[rule->buffer_count].name = text_copy(name);
    return &rule->buffers[rule->buffer_count++];
}

int buffer_settle_size(struct buffer_settings *buffer, struct error *error)
{
    struct stat status = {0};
    if (buffer->file && stat(buffer->file, &status))
        return fail_usage(error, "buffer \"%s\": cannot open %s: %s", buffer->name, buffer->file,
                          strerror(errno));
    if (buffer->file && !S_ISREG(status.st_mode))
        return fail_usage(error, "buffer \"%s\": %s is not an ordinary file", buffer->name,
                          buffer->file);
    buffer->size_bytes = buffer->size_bytes ? buffer->size_bytes : (uint64_t)status.st_size;
    if (!buffer->size_bytes || buffer->size_bytes > MAX_BUFFER_BYTES)
        return fail_usage(error, "buffer \"%s\" needs a size, or a file, of 1 byte to 1G",
                          buffer->name);
    if ((uint64_t)status.st_size > buffer->size_bytes)
        return fail_usage(error, "buffer \"%s\": %s is larger than its size", buffer->name,
                          buffer->file);
    return 0;
}

int rule_check_records(const struct rule_settings *rule, struct error *error)
{
    if (rule->max_records && !rule->record_bytes)
        return fail_usage(error, "a limit on records needs their size");
    if (rule->record_bytes % 4)
        return fail_usage(error, "a record's size must be a multiple of 4");
    if (rule->record_bytes * rule_max_records(rule) > MAX_RECORDS_BYTES)
        return fail_usage(error, "a packet's records can have at most %d bytes in all",
                          MAX_RECORDS_BYTES);
    return 0;
}

bool settings_port_transmits(const struct settings *settings, unsigned port)
{
    for (unsigned i = 0; i < settings->rule_count; i++)
        if (rule_sends_to(&settings->rules[i], (struct sink_ref){SINK_PORT, port}))
            return true;
    return false;
}

int settings_list_sinks(const struct settings *settings, struct sink_ref sink_refs[MAX_SINKS],
                        struct error *error)
{
    unsigned count = 0;
    for (; count < settings->capture_count; count++)
        sink_refs[count] = (struct sink_ref){SINK_CAPTURE, count};
    for (unsigned port = 0; port < settings->port_count; port++) {
        if (!settings_port_transmits(settings, port))
            continue;
        if (check_room(count + settings->group_count, MAX_SINKS, "destinations", error))
            return -1;
        sink_refs[count++] = (struct sink_ref){SINK_PORT, port};
    }
    return (int)count;
}

static bool buffers_use(const struct rule_settings *rule, const char *path)
{
    bool used = false;
    for (const struct buffer_settings *buffer = rule->buffers;
         buffer < rule->buffers + rule->buffer_count; buffer++)
        used |= buffer->save != path && ((buffer->file && file_is_same(path, buffer->file)) ||
                                         (buffer->save && file_is_same(path, buffer->save)));
    return used;
}

int settings_protect_inputs(const struct settings *settings, const char *path, struct error *error)
{
    const char *output = strcmp(path, "-") ? path : "/dev/stdout";
    for (size_t i = 0; i < settings->inputs.count; i++) {
        const char *input = settings->inputs.items[i];
        if (file_is_same(output, strcmp(input, "-") ? input : "/dev/stdin"))
            return fail(error, "will not write %s: it is the input file", path);
    }
    for (unsigned i = 0; i < settings->rule_count; i++) {
        const struct rule_settings *rule = &settings->rules[i];
        if (rule->kernel && file_is_same(output, rule->kernel))
            return fail(error, "will not write %s: it is a kernel's source", path);
        if (buffers_use(rule, output))
            return fail(error, "will not write %s: it is a buffer's file", path);
        for (int kind = 0; kind < LIST_KINDS; kind++)
            if (paths_have_file(&rule->lists[kind], output))
                return fail(error, "will not write %s: it is a list of %s", path, list_names[kind]);
    }
    return 0;
}

void settings_set_text(char **field, const char *text)
{
    char *copy = text_copy(text);
    free(*field);
    *field = copy;
}

size_t settings_buffer_bytes(const struct settings *settings, unsigned queue_count)
{
    if (settings->buffer_bytes)
        return settings->buffer_bytes;
    return settings->input ? FILE_BUFFER_BYTES
                           : MAX(LIVE_BUFFER_BYTES, queue_count * LIVE_QUEUE_BUFFER_BYTES);
}

char *settings_sensor(const struct settings *settings)
{
    return settings->sensor ? text_copy(settings->sensor) : sensor_default();
}
