#include "programs/gpucap_options.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "port/device.h"
#include "programs/foreign_options.h"
#include "programs/input_options.h"
#include "programs/output_options.h"
#include "programs/print_options.h"
#include "programs/shared_options.h"
#include "rules/expression.h"

static const char usage[] =
    "Usage: gpucap [-i DEVICE | -r FILE] [-w FILE] [--forward DEVICE] [OPTIONS] [EXPRESSION]\n"
    "Records or forwards the packets that a tcpdump expression and a filter accept.\n"
    "With neither -w nor --forward, it prints a line for each.\n";

static const char notes[] =
    "Devices:\n"
    "  0000:3b:00.0                a NIC, driven by DPDK\n"
    "  xdp:eth1                    through af_xdp; the host no longer gets the traffic\n"
    "  net_memif0,role=server      a DPDK virtual device\n"
    "  eth1                        an interface that stays shared with the host\n"
    "\n"
    "With -w tcp://127.0.0.1:57012 it listens there, and serves PCAP-over-IP.\n"
    "\n"
    "Examples:\n"
    "  gpucap -i eth1 -w dns.pcap 'udp port 53'\n"
    "  gpucap -r day.pcap --kernel cut_to_headers.c -w small.pcap tcp\n"
    "  gpucap -i 0000:3b:00.0 --forward 0000:3b:00.1 -w - 'port 443' | tshark -r -\n"
    "\n"
    "Exit status: 0 success, 1 failure while running, 2 bad usage or filter.\n";

/* What was typed, before it is made into ports, a capture and a rule. */
struct typed {
    struct command *command;
    struct input_options input; /* its port's transmit_queues is 0 unless given */
    struct output_options output;
    struct print_options print;
    const char *expression_path;
    const char *forwards[MAX_SINKS];
    unsigned forward_count;
    struct ids_options ids;
};

OPTION_HANDLER(set_expression_path, struct typed)
{
    return option_set_once(&self->expression_path, typed, value, error);
}

OPTION_HANDLER(set_stats_path, struct typed)
{
    return option_set_once(&self->command->stats_path, typed, value, error);
}

OPTION_HANDLER(add_forward, struct typed)
{
    if (self->forward_count == MAX_SINKS)
        return fail_usage(error, "there can be at most %d destinations", MAX_SINKS);
    return option_set_once(&self->forwards[self->forward_count++], typed, value, error);
}

OPTION_HANDLER(set_debugging, struct typed)
{
    struct settings *settings = self->command->settings;
    settings->debugging =
        MAX(settings->debugging, strcmp(typed, "--debug") ? DEBUGGING_SANITIZE : DEBUGGING_ON);
    return 0;
}

OPTION_HANDLER(set_list, struct typed)
{
    self->command->list_devices = true;
    return 0;
}

OPTION_HANDLER(set_list_link_types, struct typed)
{
    self->command->list_link_types = true;
    return 0;
}

OPTION_HANDLER(add_dump, struct typed)
{
    self->command->dump_level++;
    return 0;
}

OPTION_HANDLER(set_check, struct typed)
{
    self->command->check = true;
    return 0;
}

static const struct option_row run_rows[] = {
    {'F', NULL, "FILE", "read the expression from a file", set_expression_path},
};

static const struct option_row forward_rows[] = {
    {0, "forward", "DEVICE", "transmit on this device; may be repeated", add_forward},
};

static const struct option_row result_rows[] = {
    {0, "stats-json", "FILE", "write the counts as JSON at the end", set_stats_path},
};

static const struct option_row debugging_rows[] = {
    {0, "debug", NULL, "run it unoptimised in this process, for gdb", set_debugging},
    {0, "sanitize", NULL, "likewise, and report accesses that are outside or misaligned",
     set_debugging},
};

static const struct option_row action_rows[] = {
    {.help = "Instead of capturing:"},
    {'D', "list-interfaces", NULL, "list the devices", set_list},
    {'L', "list-data-link-types", NULL, "list the device's link types", set_list_link_types},
    {'d', NULL, NULL, "print the expression's BPF; also -dd and -ddd", add_dump},
    {0, "check", NULL, "compile the filter, and say what would stop or slow each device",
     set_check},
};

/* Returns its index, or -1. */
static int add_forward_port(const struct typed *typed, const char *device, struct error *error)
{
    struct settings *settings = typed->command->settings;
    unsigned index = 0;
    while (index < settings->port_count && strcmp(settings->ports[index].device, device) != 0)
        index++;
    if (index == settings->port_count) {
        struct port_settings *port = settings_add_port(settings, device, device, error);
        if (!port)
            return -1;
        port->receive = false;
    }
    settings->ports[index].transmit_queues = MAX(typed->input.port.transmit_queues, 1);
    settings->ports[index].strip = typed->input.port.strip;
    return (int)index;
}

static int add_forwards(const struct typed *typed, struct rule_settings *rule, struct error *error)
{
    struct settings *settings = typed->command->settings;
    struct group_settings *group =
        typed->ids.balances ? must(settings_add_group(settings, "balance", error)) : NULL;
    for (unsigned i = 0; i < typed->forward_count; i++) {
        int index = add_forward_port(typed, typed->forwards[i], error);
        struct sink_ref port = {SINK_PORT, (unsigned)index};
        if (index < 0 || (group ? group_add_member(settings, group, port, error)
                                : rule_add_sink(settings, rule, port, error)))
            return -1;
    }
    return group ? rule_add_sink(settings, rule, (struct sink_ref){SINK_GROUP, 0}, error) : 0;
}

static int apply_mtu(const struct typed *typed, struct error *error)
{
    struct settings *settings = typed->command->settings;
    bool has_nic = false;
    for (struct port_settings *port = settings->ports;
         port < settings->ports + settings->port_count; port++) {
        port->mtu = device_kind(port->device) == DEVICE_PCI ? typed->input.port.mtu : 0;
        has_nic |= port->mtu;
    }
    if (typed->input.port.mtu && !has_nic)
        return fail_usage(error, "--mtu is for a NIC that is given by its PCI address; for an "
                                 "interface, use ip link set");
    return 0;
}

static int check_combination(const struct typed *typed, const struct rule_settings *rule,
                             struct error *error)
{
    const struct command *command = typed->command;
    const char *input = command->settings->input;
    if (input && command->list_link_types)
        return fail_usage(error, "-L is for a live device: a file has its own link type");
    if (input && rule->match &&
        fnmatch("+([! ]).pcap?(ng)?(.+([a-z0-9]))?( *)", rule->match, FNM_EXTMATCH) == 0)
        return fail_usage(error,
                          "\"%s\" is taken for the expression; give each file a -r of its own",
                          rule->match);
    if (typed->input.port.transmit_queues && !typed->forward_count)
        return fail_usage(error, "--transmit-queues needs --forward");
    if (typed->expression_path && rule->match)
        return fail_usage(error, "give the expression either in words or with -F, not both");
    if (command->settings->opencl_device && command->settings->backend != BACKEND_OPENCL)
        return fail_usage(error, "--opencl-device needs --backend opencl");
    const char *outputs[] = {typed->output.path, command->stats_path, command->settings->events};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        if (outputs[i] && typed->expression_path &&
            file_is_same(outputs[i], typed->expression_path))
            return fail(error, "will not write %s: it is the expression's file", outputs[i]);
        if (outputs[i] && typed->input.list_path &&
            file_is_same(outputs[i], typed->input.list_path))
            return fail(error, "will not write %s: it is the list of -V", outputs[i]);
    }
    if (command->settings->user && typed->input.device &&
        device_kind(typed->input.device) == DEVICE_XDP)
        return fail_usage(
            error, "-Z cannot be used with xdp:, since only root can give the interface back");
    if (typed->ids.balances && !typed->forward_count)
        return fail_usage(error, "--balance needs --forward, once for each port");
    return output_options_check(&typed->output, error) || rule_options_check(rule, error) ? -1 : 0;
}

static int prepare_debugging(struct settings *settings, struct error *error)
{
    if (!settings->rules[0].kernel)
        return fail_usage(error, "--debug and --sanitize need --kernel");
    if (settings->backend != BACKEND_AUTO && settings->backend != BACKEND_CPU)
        return fail_usage(error, "--debug and --sanitize are for the CPU back end");
    settings->backend = BACKEND_CPU;
    settings->filter_timeout_ns = UINT64_MAX / 4;
    return 0;
}

static bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 ||
           (strcmp(path, "/dev/null") != 0 && file_is_open_as(path, STDOUT_FILENO));
}

/* pcapng keeps every time exact. A file's packets go whole, since tcpdump's -s is not for files. */
static int add_printer(struct typed *typed, struct error *error)
{
    struct settings *settings = typed->command->settings;
    const struct capture_settings *given = &typed->output.capture;
    if (typed->output.path && settings->rules[0].kernel)
        return fail_usage(error, "--kernel chooses packets for either -w or --print, not both; use "
                                 "-w - | tee FILE | tcpdump -r -");
    struct capture_settings *capture =
        settings_add_capture(settings, typed->output.path ? "print" : "output", "-", error);
    if (!capture)
        return -1;
    capture->format = FORMAT_TCPDUMP;
    capture->nanoseconds = given->nanoseconds;
    capture->snaplen = settings->input ? 0 : given->snaplen;
    capture->strip = given->strip;
    capture->unbuffered = given->unbuffered || typed->input.port.immediate;
    if (given->nanoseconds)
        paths_append(&typed->print.words, "--time-stamp-precision=nano");
    typed->command->printer.is_live = !settings->input;
    typed->command->printer.reads_list = !capture->nanoseconds;
    return printer_find(&typed->command->printer, &typed->print.words, error);
}

/* As in tcpdump, -w prints no packet without --print, and --count takes the place of the lines. */
static int add_captures(struct typed *typed, struct rule_settings *rule, struct error *error)
{
    struct settings *settings = typed->command->settings;
    struct output_options *output = &typed->output;
    const struct print_options *print = &typed->print;
    bool prints = print->needs_tcpdump && (output->path ? print->beside_file : !print->counts);
    if ((prints || print->counts) && output->path && is_standard_output(output->path))
        return fail_usage(error, "%s and -w cannot both go to standard output",
                          prints ? "--print" : "--count");
    output->capture.strip = typed->input.port.strip;
    output->capture.unbuffered |= typed->input.port.immediate && !output->path;
    if (print->counts && !output->path && !typed->forward_count)
        *output = (struct output_options){"/dev/null", .pcapng = true};
    if (((output->path || !(prints || typed->forward_count)) &&
         output_options_apply(output, settings, error)) ||
        (prints && add_printer(typed, error)))
        return -1;
    for (unsigned i = 0; i < settings->capture_count; i++)
        if (rule_add_sink(settings, rule, (struct sink_ref){SINK_CAPTURE, i}, error))
            return -1;
    return 0;
}

static int apply(struct typed *typed, struct rule_settings *rule, struct error *error)
{
    struct command *command = typed->command;
    struct settings *settings = command->settings;
    if (input_options_settle(&typed->input, error) || check_combination(typed, rule, error) ||
        (settings->debugging && prepare_debugging(settings, error)) ||
        (typed->expression_path && expression_read(typed->expression_path, &rule->match, error)))
        return -1;
    rule->event = settings->events && !rule->kernel;
    command->counts = typed->print.counts;
    if (typed->input.port.dlt != DLT_OF_DEVICE)
        settings->assumed_dlt = typed->input.port.dlt;
    bool needs_port = typed->input.device || command->list_link_types ||
                      !(settings->input || command->check || command->dump_level);
    bool failed = (needs_port && input_options_add_port(&typed->input, error)) ||
                  add_captures(typed, rule, error) || add_forwards(typed, rule, error) ||
                  apply_mtu(typed, error);
    return failed ? -1 : 0;
}

int command_parse(struct command *command, int count, char *arguments[], struct error *error)
{
    struct settings *settings = settings_new();
    struct rule_settings *rule = settings_add_rule(settings, "filter", error);
    struct typed typed = {.command = command, .input = {settings, .port = port_defaults}};
    typed.input.port.transmit_queues = 0;
    *command = (struct command){.settings = settings};
    const struct option_parts parts = {settings, &typed.input.port, &typed.output.capture, rule};
    const struct option_table tables[] = {
        input_options(&typed.input, parts),
        {OPTION_ROWS(run_rows), &typed, SECTION_RUN, .parts = parts},
        output_options(&typed.output, parts),
        timing_options(&typed.output),
        {OPTION_ROWS(forward_rows), &typed, SECTION_FORWARD, .parts = parts},
        OPTION_TABLE(result_rows, &typed),
        print_options(&typed.print),
        rotation_options(&typed.output),
        list_options(settings, rule),
        flow_options(settings),
        ids_options(&typed.ids, settings, &typed.input.port),
        kernel_options(rule),
        {.section = SECTION_EVENTS, .parts = parts},
        OPTION_TABLE(debugging_rows, &typed),
        pipeline_options(settings),
        OPTION_TABLE(action_rows, &typed),
    };
    int result = options_parse(
        &(struct command_line){usage, notes, tables, COUNT_OF(tables), .foreign = foreign_options},
        count, arguments, &rule->match, error);
    if (result == 0 && !command->list_devices)
        result = apply(&typed, rule, error);
    paths_clear(&typed.input.files);
    paths_clear(&typed.print.words);
    return result;
}
