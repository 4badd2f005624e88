/* gpucap-bench: how fast the whole pipeline is on this host. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/thread.h"
#include "config/units.h"
#include "connections.h"
#include "contenders.h"
#include "contest.h"
#include "peer.h"
#include "programs/shared_options.h"

#define DEFAULT_EXPRESSION "udp port 53"
#define DEFAULT_FLOWS 1000000
#define CONTEST_REPEATS 5
#define DAMAGE_VARIABLE "GPUCAP_BENCH_DAMAGE"

static const char usage[] = "Usage: gpucap-bench [OPTIONS] [EXPRESSION]\n"
                            "Finds the highest rate at which the whole pipeline drops nothing, "
                            "from rte_eth_rx_burst on an\n"
                            "in-process port to a pcap file, and checks what it wrote. The default "
                            "rule, '" DEFAULT_EXPRESSION "',\n"
                            "keeps 1 in 100.\n";

static const char notes[] = "Examples:\n"
                            "  gpucap-bench --size 1514\n"
                            "  gpucap-bench --rate 14.88\n"
                            "  gpucap-bench --forward --rate 50%\n"
                            "  gpucap-bench --compare all\n"
                            "  gpucap-bench --size 1514 --workload strings --entries 1000000\n"
                            "  gpucap-bench --size imix --flow --cutoff 1M\n"
                            "  gpucap-bench --replay day.pcap 'tcp port 445'\n";

OPTION_HANDLER(set_size, struct bench)
{
    self->frame_size = FRAME_SET_IMIX;
    if (strcasecmp(value, "imix") == 0)
        return 0;
    return parse_number(typed, value, FRAME_SET_SMALLEST_FRAME, FRAME_SET_LARGEST_FRAME,
                        &self->frame_size, error);
}

OPTION_HANDLER(set_frames, struct bench)
{
    return parse_number(typed, value, FRAME_SET_FEWEST_FRAMES, FRAME_SET_MOST_FRAMES, &self->frames,
                        error);
}

OPTION_HANDLER(set_replay, struct bench)
{
    self->replay = value;
    return 0;
}

OPTION_HANDLER(set_queues, struct bench)
{
    return parse_number(typed, value, 1, FAKE_PORT_QUEUES, &self->queues, error);
}

OPTION_HANDLER(set_transmit_queues, struct bench)
{
    return parse_number(typed, value, 1, MAX_TRANSMIT_QUEUES, &self->transmit_queues, error);
}

OPTION_HANDLER(set_flows, struct bench)
{
    return parse_number(typed, value, 1, MAX_FLOWS, &self->flows, error);
}

OPTION_HANDLER(set_rate, struct bench)
{
    static const struct {
        const char *unit;
        enum rate_kind kind;
    } units[] = {{"", RATE_MPPS},  {"M", RATE_MPPS},    {"Mpps", RATE_MPPS},
                 {"G", RATE_GBPS}, {"Gbit", RATE_GBPS}, {"%", RATE_SHARE}};
    self->rate_kind = RATE_MAX;
    if (strcasecmp(value, "max") == 0)
        return 0;
    char *unit;
    self->rate = strtod(value, &unit);
    for (size_t i = 0; i < COUNT_OF(units) && self->rate > 0 && self->rate < 1e5; i++) {
        self->rate_kind = units[i].kind;
        if (strcasecmp(unit, units[i].unit) == 0)
            return 0;
    }
    return fail_usage(error, "%s: \"%s\" is not a rate such as 149 (Mpps), 100Gbit, 50%% or max",
                      typed, value);
}

OPTION_HANDLER(set_duration, struct bench)
{
    return parse_duration(typed, value, &self->duration_ns, error);
}

OPTION_HANDLER(set_output, struct bench)
{
    self->output = value;
    return strcmp(value, "-") ? 0
                              : fail_usage(error, "%s: the report goes to standard output", typed);
}

OPTION_HANDLER(set_forward, struct bench)
{
    self->forwards = true;
    return 0;
}

OPTION_HANDLER(set_tunnels, struct bench)
{
    self->tunnels = true;
    return 0;
}

OPTION_HANDLER(set_follow, struct bench)
{
    return option_set_once(&self->follow, typed, value, error);
}

OPTION_HANDLER(set_tail, struct bench)
{
    self->tails = true;
    return 0;
}

OPTION_HANDLER(set_only_counts, struct bench)
{
    self->checks_only_counts = true;
    return 0;
}

OPTION_HANDLER(set_rules, struct bench)
{
    return parse_number(typed, value, 1, MAX_RULES, &self->rule_count, error);
}

OPTION_HANDLER(set_repeats, struct bench)
{
    return parse_number(typed, value, 1, MAX_REPEATS, &self->repeats, error);
}

OPTION_HANDLER(set_reload, struct bench)
{
    return parse_duration(typed, value, &self->reload_ns, error);
}

OPTION_HANDLER(set_contenders, struct bench)
{
    return contest_check(typed, self->contenders = value, error);
}

OPTION_HANDLER(set_index, struct bench)
{
    self->indexes = true;
    return 0;
}

OPTION_HANDLER(set_stripes, struct bench)
{
    return parse_number(typed, value, 1, MAX_STRIPES, &self->stripes, error);
}

OPTION_HANDLER(set_json, struct bench)
{
    self->as_json = true;
    return 0;
}

OPTION_HANDLER(set_stages, struct bench)
{
    self->profiles = true;
    return 0;
}

OPTION_HANDLER(set_workload, struct bench)
{
    return parse_choice(typed, value, workload_names, (int *)&self->workload.kind, error);
}

OPTION_HANDLER(set_entries, struct bench)
{
    self->needs_workload = "--entries";
    return parse_number(typed, value, 1, MAX_ADDRESSES, &self->workload.entries, error);
}

OPTION_HANDLER(set_filling, struct bench)
{
    return parse_choice(typed, value, filling_names, (int *)&self->workload.filling, error);
}

OPTION_HANDLER(set_matching, struct bench)
{
    self->needs_workload = "--matching";
    return parse_choice(typed, value, matching_names, (int *)&self->workload.matching, error);
}

OPTION_HANDLER(set_connections, struct bench)
{
    return parse_number(typed, value, CONNECTION_FRAMES, FRAME_SET_FEWEST_FRAMES,
                        &self->connection_period, error);
}

OPTION_HANDLER(set_peer, struct bench)
{
    self->needs_workload = "--hyperscan";
    self->with_peer = true;
    return 0;
}

OPTION_HANDLER(set_list_output, struct bench)
{
    self->needs_workload = "--write-list";
    return option_set_once(&self->list_output, typed, value, error);
}

static const struct option_row rows[] = {
    {.help = "The run:"},
    {0, "size", "BYTES", "the size of made-up frames, or imix (64)", set_size},
    {0, "frames", "N", "how many distinct frames each queue has (65536)", set_frames},
    {0, "payload", "KIND", "what they hold: random or text (random)", set_filling},
    {0, "flows", "N", "make them so many flows (with flow options, 1000000)", set_flows},
    {0, "vxlan", NULL, "send them inside VXLAN, for --strip to take off", set_tunnels},
    {0, "replay", "FILE", "loop this capture instead", set_replay},
    {0, "queues", "N", "receive queues (as many as a NIC would get)", set_queues},
    {0, "rate", "RATE", "in Mpps, as 100Gbit, as 50% of the no-drop rate, or max", set_rate},
    {0, "duration", "TIME", "how long to measure (5s; 10s at a rate in Mpps or Gbit)",
     set_duration},
    {0, "repeat", "N", "the median of so many such periods (1; 5 to compare at max)", set_repeats},
    {0, "compare", "LIST", "all, or of link,cuda,opencl,cpu,loop; cpu:2 has 2 queues",
     set_contenders},
    {0, "rules", "N", "add made-up expressions, up to so many rules", set_rules},
    {0, "reload", "TIME", "reload the rules this often, beside a run without", set_reload},
    {0, "forward", NULL, "send to a null port, or with --balance four; with --rate, report latency",
     set_forward},
    {0, "transmit-queues", "N", "on so many queues, with no order among them (1)",
     set_transmit_queues},
    {0, "follow", "EXPRESSION", "with --forward, also record the flows that meet this", set_follow},
    {0, "tail", NULL, "also read one host's packets, as gpucapctl tail does", set_tail},
    {0, "stages", NULL, "report how long batches spend in each stage", set_stages},
    {'w', NULL, "FILE", "keep the pcap, rather than use a temporary file", set_output},
    {0, "index", NULL, "with -w, write and index it as gpucapd would", set_index},
    {0, "stripes", "N", "write so many indexed files at once; without -w, keep few", set_stripes},
    {0, "only-counts", NULL, "do not check the packets' bytes and order", set_only_counts},
    {0, "json", NULL, "report in JSON", set_json},
    {.help = "A made-up list, in place of any rule:"},
    {0, "workload", "KIND", "strings, hard-strings, regexes, domains or addresses", set_workload},
    {0, "entries", "N", "how many it has (1000)", set_entries},
    {0, "matching", "WHICH", "some (1 in 100), all, or near: the rest nearly match", set_matching},
    {0, "connection-every", "N", "with domains, a split hello or QUIC in so many packets",
     set_connections},
    {0, "hyperscan", NULL, "also measure Hyperscan alone, on all cores", set_peer},
    {0, "write-list", "FILE", "only write the list", set_list_output},
};

static int check_workload(const struct bench *bench, const struct rule_settings *rule,
                          struct error *error)
{
    const struct workload *workload = &bench->workload;
    if (bench->replay && (workload->filling || workload->matching))
        return fail_usage(error, "--payload and --matching are for made-up frames, not --replay");
    if (bench->flows && (bench->replay || workload->kind == WORKLOAD_ADDRESSES))
        return fail_usage(error, "flows are for made-up frames, and choose their addresses");
    if (bench->connection_period &&
        (workload->kind != WORKLOAD_DOMAINS || bench->replay || bench->flows))
        return fail_usage(error, "--connection-every needs --workload domains, and takes neither "
                                 "--replay nor flows");
    if (!workload->kind)
        return bench->needs_workload
                   ? fail_usage(error, "%s needs --workload", bench->needs_workload)
                   : 0;
    if (rule->match || !is_only_an_expression(rule))
        return fail_usage(error, "--workload makes the whole rule, so it takes no other condition");
    if (bench->with_peer && !list_reads_payloads(workload_list_kind(workload)))
        return fail_usage(error, "--hyperscan needs strings or regexes");
    return 0;
}

static int check_clashes(const struct bench *bench, const struct rule_settings *rule,
                         struct error *error)
{
    bool is_plain = is_only_an_expression(rule) && !bench->workload.kind && !rule_has_flows(rule);
    if (bench->rule_count > 1 && (!is_plain || bench->flows))
        return fail_usage(error, "--rules is for plain expressions, with no list, kernel or flows");
    if (rule->except &&
        (bench->settings->rule_count > 2 || rule_has_names(&bench->settings->rules[1]) ||
         bench->rule_count > 1 || bench->workload.kind == WORKLOAD_ADDRESSES || bench->flows))
        return fail_usage(
            error, "the oracle knows only --except-addresses, on fixed addresses and one rule");
    if (bench->forwards && bench->output)
        return fail_usage(error, "--forward writes no file, so it takes no -w");
    if (bench->ids.balances && !bench->forwards)
        return fail_usage(error, "--balance needs --forward");
    if (bench->tunnels && (!is_plain || !bench->port.strip || bench->replay || bench->tails ||
                           bench->follow || bench->rule_count > 1))
        return fail_usage(error, "--vxlan needs --strip, made-up frames and one plain expression");
    if (bench->contenders &&
        (bench->port.strip || bench->ids.balances || bench->settings->dedup_ns))
        return fail_usage(error, "--compare takes none of --dedup, --strip and --balance");
    if (bench->stripes && (bench->forwards || bench->contenders))
        return fail_usage(error, "--stripes takes neither --forward nor --compare");
    if (bench->transmit_queues && !bench->forwards)
        return fail_usage(error, "--transmit-queues needs --forward");
    if (bench->follow && (!bench->forwards || rule_has_flows(rule)))
        return fail_usage(error, "--follow needs --forward, and takes neither --flow nor --cutoff");
    bool keeps_file = bench->output && strcmp(bench->output, "/dev/null") != 0;
    if (bench->contenders &&
        (keeps_file || bench->with_peer || bench->reload_ns || bench->tails || bench->profiles ||
         (bench->rate_kind != RATE_NO_DROP && bench->rate_kind != RATE_MAX)))
        return fail_usage(error,
                          "--compare takes none of --hyperscan, --reload, --tail and --stages, "
                          "no -w but /dev/null, and no --rate but max");
    return 0;
}

static int parse(struct bench *bench, int count, char *arguments[], struct error *error)
{
    struct rule_settings *rule = settings_add_rule(bench->settings, "filter", error);
    const struct option_table tables[] = {
        OPTION_TABLE(rows, bench),     list_options(bench->settings, rule),
        flow_options(bench->settings), ids_options(&bench->ids, bench->settings, &bench->port),
        kernel_options(rule),          pipeline_options(bench->settings)};
    int result =
        options_parse(&(struct command_line){usage, notes, tables, .table_count = COUNT_OF(tables)},
                      count, arguments, &rule->match, error);
    if (result)
        return result;
    if (!bench->flows && (rule_has_flows(rule) || rule->stream || bench->follow))
        bench->flows = DEFAULT_FLOWS;
    if (!bench->flows && (bench->settings->dedup_ns || bench->ids.balances) && !bench->replay &&
        bench->workload.kind != WORKLOAD_ADDRESSES && !bench->connection_period)
        bench->flows = DEFAULT_FLOWS;
    if (check_workload(bench, rule, error) || check_clashes(bench, rule, error))
        return -1;
    if (!rule->match && is_only_an_expression(rule) && !bench->workload.kind)
        settings_set_text(&rule->match, DEFAULT_EXPRESSION);
    if (!bench->repeats)
        bench->repeats = bench->contenders && bench->rate_kind == RATE_MAX ? CONTEST_REPEATS : 1;
    if (!bench->duration_ns)
        bench->duration_ns =
            (bench->rate_kind == RATE_MPPS || bench->rate_kind == RATE_GBPS ? 10 : 5) * SECOND;
    if (bench->replay && bench->output && file_is_same(bench->replay, bench->output))
        return fail(error, "will not write %s: it is the input file", bench->output);
    const char *damage = getenv(DAMAGE_VARIABLE);
    if (damage && parse_choice(DAMAGE_VARIABLE, damage, damage_names, &bench->damage, error))
        return -1;
    return rule_options_check(rule, error);
}

static enum status run_alone(const struct scenario *scenario)
{
    const struct bench *bench = scenario->bench;
    struct report report = scenario_report(scenario);
    struct error error;
    if (bench->with_peer &&
        peer_measure(bench->settings->rules, &scenario->frame_set, &scenario->oracle,
                     bench->duration_ns, &report.peer_gbps, &error))
        return error_report(&error);
    enum run_result result = measure_gpucap(scenario, &report, &error);
    bool is_complete = result == RUN_RIGHT || result == RUN_WRONG;
    if (is_complete && bench->as_json)
        report_print_json(report_json(&report));
    else if (is_complete)
        report_print_table(&report);
    return result == RUN_RIGHT ? STATUS_OK : error_report(&error);
}

static enum status run(const struct bench *bench)
{
    struct scenario *scenario = allocate(sizeof *scenario);
    struct error error;
    enum status status = scenario_make(scenario, bench, &error) ? error_report(&error)
                         : bench->contenders                    ? contest_run(scenario)
                                                                : run_alone(scenario);
    scenario_clear(scenario);
    free(scenario);
    return status;
}

int main(int count, char *arguments[])
{
    struct bench bench = {.settings = settings_new(),
                          .workload.entries = 1000,
                          .frame_size = 64,
                          .frames = FRAME_SET_FRAMES,
                          .rate = 100,
                          .rule_count = 1};
    struct error error;
    int result = parse(&bench, count, arguments, &error);
    signals_catch();
    if (result == 0 && bench.list_output)
        result = workload_write(&bench.workload, bench.list_output, &error);
    enum status status = result || bench.list_output ? STATUS_OK : run(&bench);
    settings_free(bench.settings);
    return (int)options_conclude(result, status, &error);
}
