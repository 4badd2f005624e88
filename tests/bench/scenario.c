#include "scenario.h"

#include <net/ethernet.h>
#include <stdlib.h>

#include "connections.h"
#include "null_port.h"
#include "port/placement.h"
#include "rules/live_expression.h"
#include "stamp.h"

#define EAL_BASE_BYTES (256 * MIB)
#define EAL_QUEUE_BYTES (32 * MIB)

static int make_workload(struct scenario *scenario, struct rule_settings *rule, struct error *error)
{
    const struct bench *bench = scenario->bench;
    if (!bench->replay)
        frame_set_make(&scenario->frame_set, bench->frames, (uint32_t)bench->frame_size);
    else if (frame_set_load(&scenario->frame_set, bench->frames, bench->replay, error))
        return -1;
    if (!bench->replay)
        workload_fill(&bench->workload, &scenario->frame_set);
    if (bench->connection_period)
        connections_add(&bench->workload, &scenario->frame_set, bench->connection_period);
    scenario->frame_bytes =
        (double)scenario->frame_set.total_bytes / (double)scenario->frame_set.count +
        bench->tunnels * TUNNEL_BYTES;
    if (!bench->replay && bench->workload.kind == WORKLOAD_DOMAINS)
        names_make(&scenario->names, &bench->workload);
    if (!bench->workload.kind)
        return 0;
    if (!(scenario->list = temporary_file(error)))
        return -1;
    paths_add(&rule->lists[workload_list_kind(&bench->workload)], scenario->list);
    return workload_write(&bench->workload, scenario->list, error);
}

/* Made-up frames seldom meet these, and most of their tests must be made all the same. */
static char *made_up_expression(unsigned number)
{
    switch (number % 10) {
    case 0:
        return text_format("tcp port %u", 1000 + number);
    case 1:
        return text_format("host 192.0.2.%u", number);
    case 2:
        return text_format("net 10.%u.0.0/16 and tcp", number);
    case 3:
        return text_format("udp portrange %u-%u", 5000 + 10 * number, 5009 + 10 * number);
    case 4:
        return text_format("tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn and dst port %u", number);
    case 5:
        return text_format("icmp[icmptype] = %u", number);
    case 6:
        return text_format("ip6 host 2001:db8::%x", number);
    case 7:
        return text_format("udp[4:2] >= 12 and udp[8:2] = 0x4743 and udp[10:2] = %u", number);
    case 8:
        return text_format("src net 198.51.%u.0/24 and not port 22", number);
    default:
        return text_format("ip[8] < 5 and ip proto %u", number);
    }
}

static int complete_rules(const struct bench *bench, struct error *error)
{
    struct settings *settings = bench->settings;
    while (settings->rule_count < bench->rule_count) {
        char *name = text_format("rule%u", settings->rule_count);
        struct rule_settings *rule = must(settings_add_rule(settings, name, error));
        rule->match = made_up_expression(settings->rule_count - 1);
        free(name);
    }
    /* The null ports will follow the fake one. */
    struct sink_ref to = {bench->forwards ? SINK_PORT : SINK_CAPTURE, bench->forwards};
    if (bench->ids.balances) {
        struct group_settings *group = must(settings_add_group(settings, "balance", error));
        group->members[SINK_PORT] = (uint32_t)bits_below(BALANCED_PORTS) << 1;
        to = (struct sink_ref){SINK_GROUP, 0};
    }
    for (unsigned i = 0; i < bench->rule_count; i++)
        if (rule_add_sink(settings, &settings->rules[i], to, error))
            return -1;
    if (!bench->follow)
        return 0;
    struct rule_settings *rule = must(settings_add_rule(settings, "follow", error));
    settings_set_text(&rule->match, bench->follow);
    rule->flow = true;
    return rule_add_sink(settings, rule, (struct sink_ref){SINK_CAPTURE, 0}, error);
}

/* The oracle has compiled the expression already. */
static bool reads_mac_addresses(const char *expression)
{
    struct bpf_program program;
    if (!expression ||
        live_expression_compile(expression, DLT_EN10MB, false, &program, &(struct error){0}))
        return false;
    bool reads = false;
    for (const struct bpf_insn *step = program.bf_insns; step < program.bf_insns + program.bf_len;
         step++)
        reads |= BPF_CLASS(step->code) == BPF_LD && step->k < sizeof(struct stamp) &&
                 (BPF_MODE(step->code) == BPF_ABS || BPF_MODE(step->code) == BPF_IND);
    pcap_freecode(&program);
    return reads;
}

/* The checks tell packets apart by marks in their MAC addresses, and expect them unchanged. */
static bool can_check_packets(const struct scenario *scenario)
{
    const struct bench *bench = scenario->bench;
    const struct rule_settings *rule = &bench->settings->rules[0];
    bool can = !bench->checks_only_counts && !bench_reassembles(bench) && !rule->kernel &&
               !bench_keeps_fewer(bench) && !(bench->replay && bench->port.strip) &&
               !reads_mac_addresses(rule->match) && !reads_mac_addresses(bench->follow);
    for (size_t i = 0; i < scenario->frame_set.count; i++)
        can &= scenario->frame_set.frames[i].size >= ETHER_HDR_LEN;
    return can;
}

char *scenario_expression(const struct scenario *scenario)
{
    const struct settings *settings = scenario->bench->settings;
    char *all = text_copy(settings->rules[0].match ? settings->rules[0].match : "");
    /* The user's own comes last, since "vlan" and the like move all that follows them. */
    for (unsigned i = 1; i < settings->rule_count && *all; i++) {
        char *more =
            text_format(i == 1 ? "(%s) or (%s)" : "(%s) or %s", settings->rules[i].match, all);
        free(all);
        all = more;
    }
    return all;
}

/* The port then gets every kept packet, so that the count of each output is known. */
static int judge_followed(struct scenario *scenario, struct error *error)
{
    const struct settings *settings = scenario->bench->settings;
    if (oracle_make(&scenario->followed, &scenario->frame_set,
                    &settings->rules[settings->rule_count - 1], 1, &scenario->bench->workload,
                    error))
        return -1;
    for (size_t i = 0; i < scenario->frame_set.count; i++)
        if (oracle_keeps(&scenario->followed, i) && !oracle_keeps(&scenario->oracle, i))
            return fail_usage(error, "--follow must match only packets that are forwarded");
    return 0;
}

int scenario_make(struct scenario *scenario, const struct bench *bench, struct error *error)
{
    scenario->bench = bench;
    if (make_workload(scenario, &bench->settings->rules[0], error) ||
        list_set_load(&scenario->lists, bench->settings, error) || complete_rules(bench, error))
        return -1;
    if (oracle_make(&scenario->oracle, &scenario->frame_set, bench->settings->rules,
                    (unsigned)bench->rule_count, &bench->workload, error) ||
        (bench->follow && judge_followed(scenario, error)))
        return -1;
    scenario->checks_packets = can_check_packets(scenario);
    /* The oracle has had the frames as they are inside. */
    struct rule_settings *rule = &bench->settings->rules[0];
    if (bench->tunnels) {
        rule->inner = rule->match;
        rule->match = NULL;
    }
    return 0;
}

void scenario_clear(struct scenario *scenario)
{
    list_set_clear(&scenario->lists);
    temporary_remove(scenario->list);
    oracle_free(&scenario->oracle);
    oracle_free(&scenario->followed);
    names_clear(&scenario->names);
    frame_set_free(&scenario->frame_set);
}

struct report scenario_report(const struct scenario *scenario)
{
    const struct bench *bench = scenario->bench;
    return (struct report){
        .bench = bench,
        .oracle = scenario->oracle.name,
        .queues = bench->queues
                      ? (unsigned)bench->queues
                      : placement_default_queues(bench->stripes > 1
                                                     ? RECEIVE_SHARE_RECORDING
                                                     : placement_receive_share(bench->settings)),
        .frames = scenario->frame_set.count,
        .frame_bytes = scenario->frame_bytes,
    };
}

void scenario_add_ports(const struct scenario *scenario, unsigned queues, unsigned null_queues)
{
    struct settings *settings = scenario->bench->settings;
    struct error error;
    settings_add_port(settings, FAKE_PORT_DEVICE, FAKE_PORT_DEVICE, &error)->queues = queues;
    unsigned null_ports = bench_null_ports(scenario->bench);
    for (unsigned i = 0; i < null_ports; i++) {
        char *device = null_port_device(i);
        struct port_settings *null = settings_add_port(settings, device, device, &error);
        free(device);
        null->strip = scenario->bench->port.strip;
        null->queues = null_queues;
        null->receive = null_queues;
        null->transmit_queues = (unsigned)MAX(scenario->bench->transmit_queues, 1);
    }
    size_t memory =
        EAL_BASE_BYTES +
        (queues + null_queues + 2 * MAX(scenario->bench->transmit_queues, 1) * null_ports) *
            EAL_QUEUE_BYTES +
        queues * fake_port_memory_bytes(&scenario->frame_set);
    char *eal = text_format("-m %zu %s", memory / MIB, settings->eal ? settings->eal : "");
    free(settings->eal);
    settings->eal = eal;
}

int scenario_attach(const struct scenario *scenario, struct fake_port *fake_port, unsigned queue,
                    struct report *report, struct error *error)
{
    const struct bench *bench = scenario->bench;
    enum workload_kind kind = bench->replay ? WORKLOAD_NONE : bench->workload.kind;
    struct generator *generator = &fake_port->generator;
    *generator = (struct generator){
        .frame_set = &scenario->frame_set,
        .oracle = &scenario->oracle,
        .queue = queue,
        .is_marked = scenario->checks_packets && report->queues > 1,
        .readdressing = kind == WORKLOAD_ADDRESSES ? &bench->workload : NULL,
        .names = kind == WORKLOAD_DOMAINS ? &scenario->names : NULL,
    };
    flow_generator_init(&generator->flow_generator, &scenario->frame_set, queue,
                        howmany(bench->flows, report->queues));
    generator->flow_generator.numbers_packets = bench->settings->dedup_ns;
    fake_port->wrapping_bytes = bench->tunnels * TUNNEL_BYTES;
    report->flows += flow_generator_size(&generator->flow_generator);
    fake_port->followed = bench->follow ? &scenario->followed : NULL;
    fake_port->damage = bench->damage;
    return fake_port_attach(fake_port, error);
}
