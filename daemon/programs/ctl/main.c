/* gpucapctl: asks a running gpucapd, through its control socket, and reads its captures. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/credentials.h"
#include "base/file.h"
#include "config/units.h"
#include "programs/ctl/commands.h"
#include "programs/options.h"

#define ANSWER_NS (5 * SECOND)
#define CLOSE_NS (60 * SECOND)
#define COMPILE_NS (600 * SECOND)
#define DEFAULT_INTERVAL_NS SECOND
#define SHORTEST_INTERVAL_NS (50 * MS)

enum {
    TAKES_JSON = 1,
    TAKES_FOLLOW = 2,
    TAKES_INTERVAL = 4,
    TAKES_SETTINGS = 8,
    TAKES_SEARCH = 16,    /* times, conversations and sensors */
    TAKES_SELECTION = 32, /* an expression, and the options for an output */
    TAKES_CAPTURE = 64,
    NEEDS_CAPTURE = 128 | TAKES_CAPTURE,
    NEEDS_BUFFER = 256,
    NEEDS_RULE = 512, /* and takes a flow */
};

static const struct command {
    const char *name;
    int (*run)(const struct invocation *invocation, struct error *error);
    unsigned takes;
    uint64_t timeout_ns;
    const char *help;
} commands[] = {
    {"status", command_status, TAKES_JSON, ANSWER_NS, "say whether all is well, and if not, why"},
    {"stats", command_stats, TAKES_JSON, ANSWER_NS, "print the counters"},
    {"top", command_top, TAKES_INTERVAL, ANSWER_NS, "watch rates, drops and the buffer, live"},
    {"reload", command_reload, 0, COMPILE_NS, "load the settings again, and wait until it is done"},
    {"events", command_events, TAKES_JSON | TAKES_FOLLOW, ANSWER_NS,
     "print the latest 1,000 events, a JSON line each"},
    {"rotate", command_rotate, TAKES_CAPTURE, CLOSE_NS,
     "[CAPTURE]: close the open files, and start new ones"},
    {"tail", command_tail, TAKES_SELECTION, ANSWER_NS,
     "[EXPRESSION]: write the kept packets as they come"},
    {"follow", command_follow, NEEDS_RULE, ANSWER_NS,
     "RULE [FLOW | -]: follow a flow, or those of Suricata's alerts on standard input"},
    {"extract", command_extract, NEEDS_CAPTURE | TAKES_SETTINGS | TAKES_SEARCH | TAKES_SELECTION,
     ANSWER_NS, "CAPTURE|s3://BUCKET/PREFIX [EXPRESSION] -w FILE: copy stored packets"},
    {"reindex", command_reindex, NEEDS_CAPTURE | TAKES_SETTINGS, ANSWER_NS,
     "CAPTURE: rebuild the indexes of its files"},
    {"buffer", command_buffer, NEEDS_BUFFER, CLOSE_NS,
     "read|write|clear RULE NAME: a kernel's buffer, on standard output or input"},
};

OPTION_HANDLER(set_socket, struct invocation)
{
    self->socket = value;
    self->names_socket = true;
    return 0;
}

OPTION_HANDLER(set_json, struct invocation)
{
    self->json = true;
    return 0;
}

OPTION_HANDLER(set_follow, struct invocation)
{
    self->follow = true;
    return 0;
}

OPTION_HANDLER(set_interval, struct invocation)
{
    if (parse_duration(typed, value, &self->interval_ns, error))
        return -1;
    if (self->interval_ns < SHORTEST_INTERVAL_NS)
        return fail_usage(error, "%s: \"%s\" is less than the shortest, 50ms", typed, value);
    return 0;
}

OPTION_HANDLER(set_timeout, struct invocation)
{
    self->names_timeout = true;
    return parse_duration(typed, value, &self->timeout_ns, error);
}

#define TEXT_OPTION(name, field)                                                                   \
    OPTION_HANDLER(name, struct invocation)                                                        \
    {                                                                                              \
        return option_set_once(&self->field, typed, value, error);                                 \
    }

TEXT_OPTION(set_settings_path, settings_path)
TEXT_OPTION(set_from, from)
TEXT_OPTION(set_to, to)
TEXT_OPTION(set_inner, inner)
TEXT_OPTION(set_output, selection.output)

#define LIST_OPTION(name, field)                                                                   \
    OPTION_HANDLER(name, struct invocation)                                                        \
    {                                                                                              \
        paths_add(&self->field, value);                                                            \
        return 0;                                                                                  \
    }

LIST_OPTION(add_community_id, community_ids)
LIST_OPTION(add_events, events)
LIST_OPTION(add_sensor, sensors)

OPTION_HANDLER(set_pcapng, struct invocation)
{
    self->selection.pcapng = true;
    return 0;
}

OPTION_HANDLER(set_nano, struct invocation)
{
    self->selection.nanoseconds = true;
    return 0;
}

OPTION_HANDLER(set_count, struct invocation)
{
    return parse_number(typed, value, 1, INT64_MAX, &self->selection.limit, error);
}

static const struct option_row option_rows[] = {
    {0, NULL, NULL, "Options:", NULL},
    {'s', "socket", "PATH", "the control socket (" DEFAULT_CONTROL_PATH ")", set_socket},
    {0, "json", NULL, "status, stats: print JSON", set_json},
    {'f', "follow", NULL, "events: go on printing them as they come", set_follow},
    {0, "interval", "TIME", "top: the time between updates (1s)", set_interval},
    {0, "timeout", "TIME", "for an answer or queued packets (5s; rotate, buffer 1m; reload 10m)",
     set_timeout},
    {'c', NULL, "FILE", "extract, reindex: read these settings; needs no daemon",
     set_settings_path},
    {0, NULL, NULL, "For extract:", NULL},
    {0, "from", "TIME", "such as 2026-01-31T09:30Z, 09:30 or -15m", set_from},
    {0, "to", "TIME", "the first time that is left out", set_to},
    {0, "community-id", "ID", "one conversation; may be repeated", add_community_id},
    {0, "event", "FILE", "those of gpucap's events or Suricata's alerts; - is standard input",
     add_events},
    {0, "inner", "EXPRESSION", "for the innermost IP packet, under any tags and tunnels",
     set_inner},
    {0, "sensor", "NAME", "from S3, only this sensor's uploads; may be repeated", add_sensor},
    {0, NULL, NULL, "For extract and tail:", NULL},
    {'w', NULL, "FILE", "pcap, or by its ending .pcapng and .zst; - is standard output",
     set_output},
    {0, "pcapng", NULL, "write pcapng, whatever the name", set_pcapng},
    {0, "nano", NULL, "keep nanoseconds in pcap", set_nano},
    {0, "count", "N", "stop after this many packets", set_count},
};

static char *make_usage(void)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    fputs("Usage: gpucapctl [-s SOCKET] COMMAND [OPTIONS]\n\nCommands:\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].help);
    fclose(out);
    return must(text.data);
}

static char *list_commands(void)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "%s%s\n", commands[i].name,
                commands[i].takes & NEEDS_BUFFER ? "\tread|write|clear" : "");
    fclose(out);
    return must(text.data);
}

static const struct command *find_command(const char *name, struct error *error)
{
    char known[128] = "";
    for (const struct command *each = commands; each < commands + COUNT_OF(commands); each++) {
        if (name && strcmp(name, each->name) == 0)
            return each;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", each->name);
    }
    if (name)
        fail_usage(error, "no command \"%s\" (known: %s)", name, known);
    else
        fail_usage(error, "name a command: %s; --help says more", known);
    return NULL;
}

static const char *misplaced_option(const struct invocation *invocation, unsigned takes)
{
    if (invocation->json && !(takes & TAKES_JSON))
        return "--json";
    if (invocation->follow && !(takes & TAKES_FOLLOW))
        return "--follow";
    if (invocation->interval_ns && !(takes & TAKES_INTERVAL))
        return "--interval";
    if (invocation->settings_path && !(takes & TAKES_SETTINGS))
        return "-c";
    if ((invocation->from || invocation->to) && !(takes & TAKES_SEARCH))
        return invocation->from ? "--from" : "--to";
    const char *search = invocation->community_ids.count ? "--community-id"
                         : invocation->events.count      ? "--event"
                         : invocation->inner             ? "--inner"
                         : invocation->sensors.count     ? "--sensor"
                                                         : NULL;
    if (search && !(takes & TAKES_SEARCH))
        return search;
    const struct selection *selection = &invocation->selection;
    if (takes & TAKES_SELECTION)
        return NULL;
    return selection->output        ? "-w"
           : selection->pcapng      ? "--pcapng"
           : selection->nanoseconds ? "--nano"
           : selection->limit       ? "--count"
                                    : NULL;
}

/* `words` are the arguments, joined by spaces. */
static int take_arguments(const struct command *command, const struct paths *arguments,
                          const char *words, struct invocation *invocation, struct error *error)
{
    invocation->words = arguments->items + 1;
    if (command->takes & NEEDS_BUFFER)
        return arguments->count == 4
                   ? 0
                   : fail_usage(error,
                                "buffer needs read, write or clear, a rule's name and a buffer's");
    size_t used = 1;
    words += strlen(command->name);
    if (command->takes & NEEDS_RULE) {
        invocation->flow = arguments->count > 2 ? words + 2 + strlen(arguments->items[1]) : NULL;
        return arguments->count > 1 ? 0
                                    : fail_usage(error, "%s needs a rule's name", command->name);
    }
    if (command->takes & TAKES_CAPTURE && arguments->count > used) {
        invocation->capture = arguments->items[used++];
        words += 1 + strlen(invocation->capture);
    } else if ((command->takes & NEEDS_CAPTURE) == NEEDS_CAPTURE) {
        return fail_usage(error, "%s needs a capture's name", command->name);
    }
    if (arguments->count == used)
        return 0;
    invocation->selection.expression = words + 1;
    return command->takes & TAKES_SELECTION
               ? 0
               : fail_usage(error, "%s takes no %sargument, but got \"%s\"", command->name,
                            used > 1 ? "further " : "", words + 1);
}

static int dispatch(const struct paths *arguments, const char *words, struct invocation *invocation,
                    struct error *error)
{
    const struct command *command =
        find_command(arguments->count ? arguments->items[0] : NULL, error);
    if (!command || take_arguments(command, arguments, words, invocation, error))
        return -1;
    const char *misplaced = misplaced_option(invocation, command->takes);
    if (misplaced)
        return fail_usage(error, "%s does not take %s", command->name, misplaced);
    if (invocation->selection.output && capture_check_ending(invocation->selection.output, error))
        return -1;
    if (invocation->selection.output && capture_address(invocation->selection.output))
        return fail_usage(error, "only gpucap and gpucapd serve PCAP-over-IP; name a file with -w");
    if (!invocation->timeout_ns)
        invocation->timeout_ns = command->timeout_ns;
    if (!invocation->interval_ns)
        invocation->interval_ns = DEFAULT_INTERVAL_NS;
    return command->run(invocation, error);
}

int main(int count, char *arguments[])
{
    setlocale(LC_CTYPE, "");
    credentials_take();
    struct invocation invocation = {.socket = DEFAULT_CONTROL_PATH};
    char *usage = make_usage();
    char *names = list_commands();
    struct paths others = {0};
    const struct command_line line = {
        .usage = usage,
        .notes = "The exit status is 0 for success, 1 if gpucapd cannot be reached or fails, and\n"
                 "2 for bad usage, or for settings or a filter that a reload refuses.\n",
        .tables = (struct option_table[]){OPTION_TABLE(option_rows, &invocation)},
        .table_count = 1,
        .arguments = &others,
        .commands = names,
    };
    struct error error;
    char *words = NULL;
    int result = options_parse(&line, count, arguments, &words, &error);
    if (result == 0)
        result = dispatch(&others, words, &invocation, &error);
    if ((fflush(stdout) || ferror(stdout)) && result >= 0)
        result = fail_errno(&error, "cannot write standard output");
    paths_clear(&others);
    paths_clear(&invocation.community_ids);
    paths_clear(&invocation.events);
    paths_clear(&invocation.sensors);
    free(words);
    free(usage);
    free(names);
    return (int)(result < 0 ? error_report(&error) : STATUS_OK);
}
