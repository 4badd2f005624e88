#include "config/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "base/clock.h"
#include "config/bucket.h"
#include "config/pairs.h"

#define FIELD(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define TOP(member) PART_TOP, FIELD(struct settings, member)
#define PORT(member) PART_PORT, FIELD(struct port_settings, member), .needs_restart = true
#define CAPTURE(member) PART_CAPTURE, FIELD(struct capture_settings, member)
#define RULE(member) PART_RULE, FIELD(struct rule_settings, member)
#define BUFFER(member) PART_BUFFER, FIELD(struct buffer_settings, member)
#define ORIGIN(member) .origin_offset = offsetof(struct rule_settings, member)

static const char *const idle_names[] = {"sleep", "poll", NULL};
static const char *const timestamps_names[] = {"host", "nic", NULL};
static const char *const fault_action_names[] = {"drop", "keep", NULL};

static int set_function(void *part, const char *what, const char *text, struct error *error)
{
    return rule_set_function(part, text, error) ? fail_within(error, "%s", what) : 0;
}

static int set_control(void *part, const char *what, const char *text, struct error *error)
{
    const size_t most = sizeof((struct sockaddr_un){0}).sun_path - 1;
    if (strlen(text) > most)
        return fail_usage(error, "%s: a socket's path can have at most %zu bytes", what, most);
    settings_set_text(&((struct settings *)part)->control, text);
    return 0;
}

static int add_eal(void *part, const char *what, const char *text, struct error *error)
{
    struct settings *settings = part;
    (void)what, (void)error;
    char *joined = settings->eal ? text_format("%s %s", settings->eal, text) : text_copy(text);
    free(settings->eal);
    settings->eal = joined;
    return 0;
}

/* On a command line, the first rule leaves out what a rule of the option's name takes. */
static int add_excepted(struct settings *settings, enum list_kind kind, const char *what,
                        const char *path, struct error *error)
{
    unsigned number = 1;
    while (number < settings->rule_count && !settings->rules[number].lists[kind].count)
        number++;
    if (!*path)
        return fail_usage(error, "%s needs a value that is not empty", what);
    if (number == settings->rule_count &&
        !settings_add_rule(settings, kind == LIST_DOMAINS ? "except-domains" : "except-addresses",
                           error))
        return -1;
    paths_add(&settings->rules[number].lists[kind], path);
    return settings_add_except(settings, 0, number, error);
}

static int add_excepted_addresses(void *part, const char *what, const char *text,
                                  struct error *error)
{
    return add_excepted(part, LIST_ADDRESSES, what, text, error);
}

static int add_excepted_domains(void *part, const char *what, const char *text, struct error *error)
{
    return add_excepted(part, LIST_DOMAINS, what, text, error);
}

static bool has_kernel(const struct rule_settings *rule)
{
    return rule->kernel;
}

static bool has_flow(const struct rule_settings *rule)
{
    return rule->flow;
}

static bool suits_nocase(const struct rule_settings *rule)
{
    return !rule->nocase || rule_reads_payloads(rule);
}

static bool suits_stream(const struct rule_settings *rule)
{
    return !rule->stream || rule_reassembles(rule);
}

static const struct need need_strings = {suits_stream, "strings", "--strings"};
static const struct need need_kernel = {has_kernel, "a kernel", "--kernel"};
static const struct need need_flow = {has_flow, "flow = true", "--flow"};
static const struct need need_payloads = {suits_nocase, "strings or regexes",
                                          "--strings or --regexes"};

static int set_sensor(void *part, const char *what, const char *text, struct error *error)
{
    (void)what;
    settings_set_text(&((struct settings *)part)->sensor, text);
    return sensor_check(text, error);
}

const struct setting setting_table[] = {
    {"device", SETTING_TEXT, PORT(device)},
    {"receive", SETTING_FLAG, PORT(receive)},
    {"queues", SETTING_NUMBER, PORT(queues), .least = 1, .most = MAX_QUEUES,
     .option = {SECTION_INPUT, 0, "queues", "N", "receive queues, each with a thread"}},
    {"mtu", SETTING_NUMBER, PORT(mtu), .least = LEAST_MTU, .most = MOST_MTU,
     .option = {SECTION_INPUT, 0, "mtu", "N",
                "the MTU of each NIC that is given by its PCI address (9600)"}},
    {"timestamps", SETTING_CHOICE, PORT(timestamps), .choices = timestamps_names,
     .option = {SECTION_INPUT, 0, "timestamps", "CLOCK", "host, or nic for the NIC's own (host)"}},
    {"promiscuous", SETTING_FLAG, PORT(promiscuous), .option_clears = true,
     .option = {SECTION_INPUT, 'p', "no-promiscuous-mode", NULL, "leave promiscuous mode off"}},
    {"transmit_queues", SETTING_NUMBER, PORT(transmit_queues), .least = 1,
     .most = MAX_TRANSMIT_QUEUES,
     .option = {SECTION_FORWARD, 0, "transmit-queues", "N",
                "on so many queues, with no order among them (1)"}},
    {"strip", SETTING_FLAG, PORT(strip),
     .option = {SECTION_IDS, 0, "strip", NULL, "take off tags and tunnels"}},

    {NULL, SETTING_NUMBER, TOP(packet_limit), .least = 1, .most = INT64_MAX,
     .option = {SECTION_RUN, 'c', NULL, "COUNT", "stop after keeping this many packets"}},
    {NULL, SETTING_DURATION, TOP(duration_ns),
     .option = {SECTION_RUN, 0, "duration", "TIME", "stop after this long, such as 10s or 5m"}},
    {NULL, SETTING_TEXT, TOP(user),
     .option = {SECTION_RUN, 'Z', "relinquish-privileges", "USER",
                "become this user once the device is open"}},

    {"snaplen", SETTING_NUMBER, CAPTURE(snaplen), .most = MAX_PACKET_BYTES,
     .option = {SECTION_OUTPUT, 's', "snapshot-length", "N",
                "write only the first N bytes of each packet"}},
    {"unbuffered", SETTING_FLAG, CAPTURE(unbuffered),
     .option = {SECTION_OUTPUT, 'U', "packet-buffered", NULL, "write each packet at once"}},
    {"nanoseconds", SETTING_FLAG, CAPTURE(nanoseconds)},
    {"comments", SETTING_FLAG, CAPTURE(comments)},
    {"strip", SETTING_FLAG, CAPTURE(strip)},
    {"stripes", SETTING_NUMBER, CAPTURE(stripes), .least = 1, .most = MAX_STRIPES},
    {"rotate_size", SETTING_SIZE, CAPTURE(rotate_bytes), .least = 1, .example = "\"1G\""},
    {"rotate_time", SETTING_TIME, CAPTURE(rotate_ns), .least = 100 * MS, .example = "\"5m\""},
    {"keep_size", SETTING_SIZE, CAPTURE(keep_bytes), .least = 1, .example = "\"500G\""},
    {"keep_files", SETTING_NUMBER, CAPTURE(keep_files), .least = 1, .most = INT32_MAX},
    {"keep_time", SETTING_TIME, CAPTURE(keep_ns), .example = "\"7d\""},

    {"event", SETTING_FLAG, RULE(event)},
    {"match", SETTING_TEXT, RULE(match), ORIGIN(match_origin)},
    {"inner", SETTING_TEXT, RULE(inner), ORIGIN(inner_origin), .option_once = true,
     .option = {SECTION_LISTS, 0, "inner", "EXPRESSION",
                "for the innermost IP packet, inside any tunnels"}},
    {"addresses", SETTING_SOURCES, RULE(lists[LIST_ADDRESSES]),
     ORIGIN(list_origins[LIST_ADDRESSES]),
     .option = {SECTION_LISTS, 0, "addresses", "FILE",
                "addresses, prefixes and ranges, at any IP layer"}},
    {"domains", SETTING_SOURCES, RULE(lists[LIST_DOMAINS]), ORIGIN(list_origins[LIST_DOMAINS]),
     .option = {SECTION_LISTS, 0, "domains", "FILE",
                "host names in DNS, TLS, QUIC, HTTP and SOCKS"}},
    {"indicators", SETTING_SOURCES, RULE(lists[LIST_INDICATORS]),
     ORIGIN(list_origins[LIST_INDICATORS]),
     .option = {SECTION_LISTS, 0, "indicators", "FILE",
                "a feed of addresses, domains, URLs and TLS fingerprints"}},
    {"strings", SETTING_SOURCES, RULE(lists[LIST_STRINGS]), ORIGIN(list_origins[LIST_STRINGS]),
     .option = {SECTION_LISTS, 0, "strings", "FILE", "strings, one of which the payload holds"}},
    {"regexes", SETTING_SOURCES, RULE(lists[LIST_REGEXES]), ORIGIN(list_origins[LIST_REGEXES]),
     .option = {SECTION_LISTS, 0, "regexes", "FILE", "regular expressions, in Hyperscan's syntax"}},
    {"nocase", SETTING_FLAG, RULE(nocase), .needs = &need_payloads,
     .option = {SECTION_LISTS, 0, "nocase", NULL,
                "strings and regexes match letters in either case"}},
    {"stream", SETTING_FLAG, RULE(stream), .needs = &need_strings,
     .option = {SECTION_LISTS, 0, "stream", NULL, "find strings across TCP segments too"}},
    {NULL, SETTING_LIST, TOP(rule_count), .parse = add_excepted_addresses,
     .option = {SECTION_LISTS, 0, "except-addresses", "FILE",
                "leave out the packets of these addresses"}},
    {NULL, SETTING_LIST, TOP(rule_count), .parse = add_excepted_domains,
     .option = {SECTION_LISTS, 0, "except-domains", "FILE",
                "leave out these names, and the rest of their flows"}},
    {"tunnel_ports", SETTING_LIST, TOP(tunnel_ports), .parse = pair_add_tunnel_port,
     .needs_restart = true,
     .option = {SECTION_LISTS, 0, "tunnel-port", "TUNNEL=PORT",
                "another UDP port for a tunnel, such as vxlan=4788"}},

    {"flow", SETTING_FLAG, RULE(flow),
     .option = {SECTION_FLOWS, 0, "flow", NULL,
                "after a match, keep the rest of its flow, both ways"}},
    {"history", SETTING_DURATION, RULE(history_ns), .needs = &need_flow, .example = "\"10s\"",
     .option = {SECTION_FLOWS, 0, "history", "TIME",
                "with --flow, also what came this long before"}},
    {"cutoff", SETTING_SIZE, RULE(cutoff_bytes), .least = 1, .example = "\"1M\"",
     .option = {SECTION_FLOWS, 0, "cutoff", "SIZE", "keep only this much of each flow"}},
    {"cutoff_encrypted", SETTING_FLAG, RULE(cutoff_encrypted),
     .option = {SECTION_FLOWS, 0, "cutoff-encrypted", NULL,
                "leave out the encrypted data of TLS, QUIC and SSH"}},
    {"flow_key", SETTING_LIST, TOP(flow_key), .parse = settings_add_flow_key, .needs_restart = true,
     .option = {SECTION_FLOWS, 0, "flow-key", "vlan|tunnel", "this also tells flows apart"}},
    {"flow_timeout", SETTING_DURATION, TOP(flow_timeout_ns), .example = "\"2m\"",
     .option = {SECTION_FLOWS, 0, "flow-timeout", "TIME",
                "the pause that ends a flow (2m; 90m if followed)"}},
    {"max_flows", SETTING_NUMBER, TOP(max_flows), .least = 1, .most = MAX_FLOWS,
     .option = {SECTION_FLOWS, 0, "max-flows", "N", "the most that are remembered (4000000)"}},
    {"history_buffer", SETTING_SIZE, TOP(history_buffer_bytes), .least = MIN_HISTORY_BUFFER_BYTES,
     .example = "\"1G\"",
     .option = {SECTION_FLOWS, 0, "history-buffer", "SIZE", "memory for --history (1G)"}},

    {"dedup", SETTING_TIME, TOP(dedup_ns), .example = "\"10ms\"",
     .option = {SECTION_IDS, 0, "dedup", "TIME",
                "leave out copies that come within this time, such as 10ms"}},

    {"kernel", SETTING_SOURCE, RULE(kernel), ORIGIN(kernel_origin), .option_once = true,
     .option = {SECTION_KERNEL, 0, "kernel", "FILE", "an OpenNet filter, in C"}},
    {"function", SETTING_TEXT, RULE(function), .parse = set_function, .needs = &need_kernel,
     .option = {SECTION_KERNEL, 0, "function", "NAME",
                "the function to run, in a file of several"}},
    {"defines", SETTING_LIST, RULE(define_count), .parse = pair_add_define, .needs = &need_kernel,
     .option = {SECTION_KERNEL, 0, "define", "NAME=VALUE",
                "a macro for the filter; may be repeated"}},
    {"readonly", SETTING_FLAG, RULE(readonly), .needs = &need_kernel,
     .option = {SECTION_KERNEL, 0, "readonly", NULL,
                "the filter rewrites no bytes, which saves a copy"}},
    {"buffers", SETTING_LIST, RULE(buffer_count), .needs = &need_kernel},
    {NULL, SETTING_LIST, RULE(buffer_count), .parse = pair_add_zeroed_buffer,
     .option = {SECTION_KERNEL, 0, "zero-buffer", "NAME=SIZE",
                "memory that it keeps, as its next parameter"}},
    {NULL, SETTING_LIST, RULE(buffer_count), .parse = pair_add_loaded_buffer,
     .option = {SECTION_KERNEL, 0, "load-buffer", "NAME=FILE", "likewise, filled from a file"}},
    {NULL, SETTING_LIST, RULE(buffer_count), .parse = pair_save_buffer,
     .option = {SECTION_KERNEL, 0, "save-buffer", "NAME=FILE",
                "write such a buffer out at the end"}},
    {"parallel", SETTING_FLAG, RULE(parallel), .needs = &need_kernel,
     .option = {SECTION_KERNEL, 0, "parallel", NULL,
                "judge several blocks at once, though it has buffers"}},
    {"record_size", SETTING_NUMBER, RULE(record_bytes), .least = 4, .most = MAX_RECORDS_BYTES,
     .needs = &need_kernel,
     .option = {SECTION_KERNEL, 0, "record-size", "N", "the size of the records that it emits"}},
    {"max_records", SETTING_NUMBER, RULE(max_records), .least = 1, .most = MAX_RECORDS_BYTES / 4,
     .needs = &need_kernel,
     .option = {SECTION_KERNEL, 0, "max-records", "N", "the most of them for one packet (4)"}},
    {"on_filter_fault", SETTING_CHOICE, RULE(on_fault), .least = FAULT_ACTION_DROP,
     .choices = fault_action_names, .needs = &need_kernel},

    {"size", SETTING_SIZE, BUFFER(size_bytes), .example = "\"4M\""},
    {"file", SETTING_PATH, BUFFER(file)},
    {"save", SETTING_PATH, BUFFER(save)},

    {"events", SETTING_PATH, TOP(events),
     .option = {SECTION_EVENTS, 0, "events", "FILE",
                "append its events and records as JSON; with no filter, each match"}},
    {"event_rate", SETTING_NUMBER, TOP(event_rate), .least = 1, .most = MAX_EVENT_RATE,
     .option = {SECTION_EVENTS, 0, "event-rate", "N", "the most a second, on a live device (100)"}},

    {"backend", SETTING_CHOICE, TOP(backend), .choices = backend_names, .needs_restart = true,
     .option = {SECTION_TUNING, 0, "backend", "NAME",
                "auto (the GPU if it works), cuda, opencl or cpu"}},
    {"opencl_device", SETTING_TEXT, TOP(opencl_device), .needs_restart = true, .option_once = true,
     .option = {SECTION_TUNING, 0, "opencl-device", "WHICH",
                "its number, or a part of its name (the first GPU)"}},
    {"buffer", SETTING_SIZE, TOP(buffer_bytes), .least = MIN_QUEUE_BUFFER_BYTES,
     .why_least = "the least for each queue", .example = "\"1G\"", .needs_restart = true,
     .option = {SECTION_TUNING, 0, "buffer", "SIZE",
                "memory for packets that await their verdict"}},
    {"flush_us", SETTING_NUMBER, TOP(flush_us), .most = MAX_FLUSH_US, .needs_restart = true,
     .option = {SECTION_TUNING, 0, "flush-us", "N", "the longest wait for a block to fill (1000)"}},
    {"idle", SETTING_CHOICE, TOP(idle), .choices = idle_names, .needs_restart = true,
     .option = {SECTION_TUNING, 0, "idle", "MODE", "sleep, or poll for the lowest latency"}},
    /* With less, an ordinary pause of the host would pass for a hang. */
    {"filter_timeout", SETTING_TIME, TOP(filter_timeout_ns), .least = 100 * MS, .example = "\"2s\"",
     .option = {SECTION_TUNING, 0, "filter-timeout", "TIME",
                "a filter that takes longer has hung (2s)"}},
    {"eal", SETTING_TEXT, TOP(eal), .parse = add_eal, .needs_restart = true,
     .option = {SECTION_TUNING, 0, "eal", "ARGUMENTS", "more arguments for DPDK's EAL"}},

    {"control", SETTING_PATH, TOP(control), .parse = set_control, .needs_restart = true},
    {"metrics", SETTING_TEXT, TOP(metrics), .example = "\"127.0.0.1:9464\"", .needs_restart = true},
    {"sensor", SETTING_TEXT, TOP(sensor), .parse = set_sensor, .example = "\"oslo-1\""},
    {"watch", SETTING_FLAG, TOP(watch)},
};

const size_t setting_count = COUNT_OF(setting_table);
