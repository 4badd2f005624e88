#include "scenario.h"

#include <stdlib.h>

#define EAL_BASE_BYTES (256 * MIB)
#define EAL_QUEUE_BYTES (32 * MIB)

static int make_workload(struct scenario *scenario, struct rule_settings *rule, struct error *error)
{
    const struct bench *bench = scenario->bench;
    if (!bench->replay)
        frame_set_make(&scenario->frame_set, (uint32_t)bench->frame_size);
    else if (frame_set_load(&scenario->frame_set, bench->replay, error))
        return -1;
    if (!bench->replay)
        workload_fill(&bench->workload, &scenario->frame_set);
    if (!bench->workload.kind)
        return 0;
    if (!(scenario->list = temporary_file(error)))
        return -1;
    settings_set_text(&rule->lists[workload_list_kind(&bench->workload)], scenario->list);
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
    for (unsigned i = 0; i < settings->rule_count; i++)
        if (rule_add_sink(&settings->rules[i], (struct sink_ref){bench->forwards, bench->forwards},
                          error))
            return -1;
    return 0;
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

int scenario_make(struct scenario *scenario, const struct bench *bench, struct error *error)
{
    scenario->bench = bench;
    if (make_workload(scenario, &bench->settings->rules[0], error) ||
        list_set_load(&scenario->lists, bench->settings, error) || complete_rules(bench, error))
        return -1;
    return oracle_make(&scenario->oracle, &scenario->frame_set, bench->settings->rules,
                       bench->settings->rule_count, &bench->workload, error);
}

void scenario_clear(struct scenario *scenario)
{
    list_set_clear(&scenario->lists);
    temporary_remove(scenario->list);
    oracle_free(&scenario->oracle);
    frame_set_free(&scenario->frame_set);
}

struct report scenario_report(const struct scenario *scenario)
{
    const struct bench *bench = scenario->bench;
    double frame_bytes =
        (double)scenario->frame_set.total_bytes / (double)scenario->frame_set.count;
    return (struct report){
        .bench = bench,
        .oracle = scenario->oracle.name,
        .queues = (unsigned)bench->queues,
        .frame_bytes = frame_bytes,
        .offered_mpps = bench->rate_in_gbps ? bench->rate * 1000 / 8 / frame_bytes : bench->rate,
    };
}

void scenario_add_ports(const struct scenario *scenario, unsigned queues, unsigned null_queues)
{
    struct settings *settings = scenario->bench->settings;
    struct error error;
    settings_add_port(settings, FAKE_PORT_DEVICE, FAKE_PORT_DEVICE, &error)->queues = queues;
    if (scenario->bench->forwards) {
        struct port_settings *null = settings_add_port(settings, NULL_DEVICE, NULL_DEVICE, &error);
        null->queues = null_queues;
        null->receive = null_queues;
        null->transmit_queues = (unsigned)MAX(scenario->bench->transmit_queues, 1);
    }
    size_t memory =
        EAL_BASE_BYTES +
        (queues + null_queues + 2 * scenario->bench->transmit_queues) * EAL_QUEUE_BYTES +
        queues * fake_port_memory_bytes(&scenario->frame_set);
    char *eal = text_format("-m %zu %s", memory / MIB, settings->eal ? settings->eal : "");
    free(settings->eal);
    settings->eal = eal;
}

int scenario_attach(const struct scenario *scenario, struct fake_port *fake_port, unsigned queue,
                    struct report *report, struct error *error)
{
    const struct bench *bench = scenario->bench;
    bool readdresses = bench->workload.kind == WORKLOAD_ADDRESSES && !bench->replay;
    fake_port->oracle = &scenario->oracle;
    fake_port->readdressing = readdresses ? &bench->workload : NULL;
    fake_port->packets_per_ns = report->offered_mpps / 1000 / report->queues;
    fake_port->stamps = report_has_latency(report);
    flow_generator_init(&fake_port->flow_generator, &scenario->frame_set, queue,
                        howmany(bench->flows, report->queues));
    report->flows += flow_generator_size(&fake_port->flow_generator);
    return fake_port_attach(fake_port, queue, &scenario->frame_set, error);
}
