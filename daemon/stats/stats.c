#include "stats/stats.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"

static const char *const drop_names[DROP_COUNT] = {
    [DROP_NO_BLOCK] = "no_block",
    [DROP_TOO_LONG] = "too_long",
    [DROP_FILTER_FAULT] = "filter_fault",
    [DROP_SHUTDOWN] = "shutdown",
};

static const char *const rule_count_names[RULE_COUNT_KINDS] = {
    [RULE_PACKETS] = "packets",
    [RULE_UNROUTED] = "unrouted",
    [RULE_PACKET_EVENTS] = "packet_events",
    [RULE_BUFFER_EVENTS] = "buffer_events",
    [RULE_ASSERT_FAILURES] = "assert_failures",
    [RULE_UNJUDGED] = "unjudged",
    [RULE_EVENTS_SUPPRESSED] = "events_suppressed",
    [RULE_RECORDS] = "records",
    [RULE_RECORDS_OVERFLOWED] = "records_overflowed",
    [RULE_FLOWS] = "flows",
    [RULE_FOLLOWED] = "followed",
    [RULE_FROM_HISTORY] = "from_history",
    [RULE_SHORT_HISTORIES] = "short_histories",
    [RULE_CUT_OFF] = "cut_off",
    [RULE_WITHHELD] = "withheld",
    [RULE_FIRST_EVENTS_SUPPRESSED] = "first_events_suppressed",
};

static const char *const flow_count_names[FLOW_COUNT_KINDS] = {
    [FLOWS_TRACKED] = "tracked",
    [FLOWS_EVICTED] = "evictions",
    [FLOWS_EVICTED_FOLLOWED] = "followed_evictions",
    [FLOWS_OVERFLOWED] = "overflows",
};

void stats_add_problem(struct stats *stats, const char *format, ...)
{
    stats->degraded = true;
    if (stats->problem_count == STATS_PROBLEMS)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(stats->problems[stats->problem_count++], STATS_TEXT_BYTES, format, arguments);
    va_end(arguments);
}

static uint64_t sum(const uint64_t counts[], size_t length)
{
    uint64_t total = 0;
    for (size_t i = 0; i < length; i++)
        total += counts[i];
    return total;
}

uint64_t stats_dropped(const struct stats *stats)
{
    return sum(stats->dropped, DROP_COUNT);
}

uint64_t stats_lost(const struct stats *stats)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < stats->sink_count; i++)
        total += sink_counts_lost(stats->sinks[i].counts);
    return total;
}

static json_t *named_counts(const char *const names[], const uint64_t counts[], size_t length)
{
    json_t *object = json_object();
    for (size_t i = 0; i < length; i++)
        json_object_set_new(object, names[i], json_count(counts[i]));
    return object;
}

static json_t *count_or_null(int64_t count)
{
    return count == COUNT_UNKNOWN ? json_null() : json_integer(count);
}

static json_t *port_json(const struct port_stats *port)
{
    json_t *queues = json_object();
    for (unsigned queue = 0; queue < port->queue_count; queue++) {
        char number[16];
        snprintf(number, sizeof number, "%u", queue);
        json_put(queues, number, json_count(port->queues[queue]));
    }
    return json_pack("{so so so so sb so}", "received", json_count(port->received), "missed",
                     count_or_null(port->counts.missed), "errors",
                     count_or_null(port->counts.errors), "rx_nombuf",
                     count_or_null(port->counts.rx_nombuf), "link_up", port->link_up, "queues",
                     queues);
}

static json_t *counts_json(const struct sink_counts *counts)
{
    return json_pack("{so so so}", "sent", json_count(counts->sent), "queued",
                     json_count(counts->queued), "dropped",
                     named_counts(loss_names, counts->lost, LOSS_COUNT));
}

static void put_parts(json_t *json, const struct stats *stats)
{
    json_t *ports = json_object();
    for (const struct port_stats *port = stats->ports; port < stats->ports + stats->port_count;
         port++)
        json_put(ports, port->name, port_json(port));
    json_t *rules = json_object();
    for (const struct rule_stats *rule = stats->rules; rule < stats->rules + stats->rule_count;
         rule++) {
        json_t *counts = named_counts(rule_count_names, rule->counts, RULE_COUNT_KINDS);
        json_put(counts, "set_aside", json_boolean(rule->set_aside));
        json_put(rules, rule->name, counts);
    }
    json_t *sinks = json_object();
    for (unsigned i = 0; i < stats->sink_count; i++) {
        const struct sink_counts *counts = &stats->sinks[i].counts;
        json_t *each = counts_json(counts);
        json_put(each, "deleted_unprocessed", json_count(counts->deleted_unprocessed));
        json_put(sinks, stats->sinks[i].name, each);
    }
    json_t *tail = counts_json(&stats->tail);
    json_put(tail, "readers", json_count(stats->tail_readers));
    json_put(json, "tail", tail);
    json_put(json, "ports", ports);
    json_put(json, "rules", rules);
    json_put(json, "destinations", sinks);
}

json_t *stats_json(const struct stats *stats)
{
    json_t *json = must(json_object());
    json_put(json, "backend", json_string(stats->backend));
    json_put(json, "generation", json_count(stats->generation));
    json_put(json, "degraded", json_boolean(stats->degraded));
    json_put(json, "received", json_count(stats->received));
    json_put(json, "kept", json_count(stats->kept));
    json_put(json, "filtered", json_count(stats->filtered));
    json_put(json, "in_flight", json_count(stats->in_flight));
    json_put(json, "dropped", named_counts(drop_names, stats->dropped, DROP_COUNT));
    json_put(json, "missed", count_or_null(stats->missed));
    json_put(json, "late", json_count(stats->late));
    json_put(json, "events_lost", json_count(stats->events_lost));
    json_put(json, "worker_faults", json_count(stats->worker_faults));
    json_put(json, "reloads",
             json_pack("{so so}", "succeeded", json_count(stats->reloads_succeeded), "failed",
                       json_count(stats->reloads_failed)));
    json_put(json, "buffer",
             json_pack("{so so}", "size_bytes", json_count(stats->buffer_bytes), "used_bytes",
                       json_count(stats->buffer_used_bytes)));
    json_put(json, "flows", named_counts(flow_count_names, stats->flows, FLOW_COUNT_KINDS));
    json_put(json, "history",
             json_pack("{so so sf sf}", "size_bytes", json_count(stats->history_bytes),
                       "used_bytes", json_count(stats->history_used_bytes), "wanted_seconds",
                       (double)stats->history_wanted_ns / SECOND, "reach_seconds",
                       (double)stats->history_reach_ns / SECOND));
    put_parts(json, stats);
    return json;
}

/* "12 dropped (no_block 10, too_long 2)". The caller frees it. */
static char *describe_drops(const char *const names[], const uint64_t counts[], size_t length)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    bool any = false;
    fprintf(out, "%" PRIu64 " dropped", sum(counts, length));
    for (size_t i = 0; i < length; i++) {
        if (counts[i])
            fprintf(out, "%s%s %" PRIu64, any ? ", " : " (", names[i], counts[i]);
        any |= counts[i] != 0;
    }
    fputs(any ? ")" : "", out);
    fclose(out);
    return text.data;
}

static void log_kernel(const struct rule_stats *rule)
{
    const uint64_t *counts = rule->counts;
    if (counts[RULE_PACKET_EVENTS] || counts[RULE_BUFFER_EVENTS])
        log_info("%s: %" PRIu64 " packet events, %" PRIu64 " buffer events", rule->kernel,
                 counts[RULE_PACKET_EVENTS], counts[RULE_BUFFER_EVENTS]);
    if (counts[RULE_RECORDS])
        log_info("%s: %" PRIu64 " records, and %" PRIu64 " more over a packet's limit",
                 rule->kernel, counts[RULE_RECORDS], counts[RULE_RECORDS_OVERFLOWED]);
    if (counts[RULE_ASSERT_FAILURES])
        log_warning("%s: an assert failed in %" PRIu64 " blocks, last at line %" PRIu64,
                    rule->kernel, counts[RULE_ASSERT_FAILURES], rule->assert_line);
    if (counts[RULE_WITHHELD])
        log_warning("%s: %" PRIu64 " packets of followed flows were left out, since it may change "
                    "packets and did not send those",
                    rule->kernel, counts[RULE_WITHHELD]);
    if (counts[RULE_UNROUTED])
        log_warning("%s: %" PRIu64
                    " packets went nowhere: their bits in mSendTo have no destination",
                    rule->kernel, counts[RULE_UNROUTED]);
}

static void log_flows(const struct stats *stats)
{
    uint64_t counts[RULE_COUNT_KINDS] = {0};
    for (unsigned i = 0; i < stats->rule_count * RULE_COUNT_KINDS; i++)
        counts[i % RULE_COUNT_KINDS] +=
            stats->rules[i / RULE_COUNT_KINDS].counts[i % RULE_COUNT_KINDS];
    if (counts[RULE_FLOWS])
        log_info("%" PRIu64 " flow%s followed: %" PRIu64 " packet%s after a match, %" PRIu64
                 " from history",
                 counts[RULE_FLOWS], counts[RULE_FLOWS] == 1 ? "" : "s", counts[RULE_FOLLOWED],
                 counts[RULE_FOLLOWED] == 1 ? "" : "s", counts[RULE_FROM_HISTORY]);
    if (counts[RULE_CUT_OFF])
        log_info("packets past a cutoff: %" PRIu64, counts[RULE_CUT_OFF]);
    if (counts[RULE_SHORT_HISTORIES])
        log_warning(
            "flows that lack some history, as the history buffer no longer held it: %" PRIu64,
            counts[RULE_SHORT_HISTORIES]);
    if (stats->flows[FLOWS_EVICTED])
        log_warning("the flow table was full, and forgot %" PRIu64 " flows early%s, %" PRIu64
                    " of them followed",
                    stats->flows[FLOWS_EVICTED],
                    stats->history_wanted_ns ? " with their history" : "",
                    stats->flows[FLOWS_EVICTED_FOLLOWED]);
    if (stats->flows[FLOWS_OVERFLOWED])
        log_warning("%" PRIu64 " times, the flow table had no room for a segment's end or for a "
                    "flow's further rule",
                    stats->flows[FLOWS_OVERFLOWED]);
}

static void log_port(const struct port_stats *port)
{
    if (port->counts.errors > 0)
        log_warning("%s: the NIC found %" PRId64 " frames damaged", port->name,
                    port->counts.errors);
    if (port->counts.rx_nombuf > 0)
        log_warning("%s: the driver ran out of buffers %" PRId64 " times (rx_nombuf)", port->name,
                    port->counts.rx_nombuf);
}

void stats_log(const struct stats *stats, bool live)
{
    char *drops = describe_drops(drop_names, stats->dropped, DROP_COUNT);
    log_info("%" PRIu64 " packets received: %" PRIu64 " kept, %" PRIu64 " filtered, %s",
             stats->received, stats->kept, stats->filtered, drops);
    free(drops);
    if (live && stats->missed == COUNT_UNKNOWN)
        log_info("this device does not tell how many packets were missed before receive");
    else if (live)
        log_info("%" PRId64 " missed by the NIC or the kernel", stats->missed);
    for (unsigned i = 0; i < stats->port_count; i++)
        log_port(&stats->ports[i]);
    if (stats->late)
        log_warning("%" PRIu64 " packets are out of time order, because a queue stalled",
                    stats->late);
    log_flows(stats);
    for (unsigned i = 0; i < stats->rule_count; i++) {
        const struct rule_stats *rule = &stats->rules[i];
        if (*rule->kernel)
            log_kernel(rule);
        if (rule->counts[RULE_FIRST_EVENTS_SUPPRESSED])
            log_warning("rule \"%s\": the first events of %" PRIu64
                        " flows were suppressed; raise the event rate",
                        rule->name, rule->counts[RULE_FIRST_EVENTS_SUPPRESSED]);
    }
    for (unsigned i = 0; i < stats->sink_count; i++) {
        const struct sink_stats *sink = &stats->sinks[i];
        drops = describe_drops(loss_names, sink->counts.lost, LOSS_COUNT);
        log_info("%s: %" PRIu64 " sent, %s", sink->name, sink->counts.sent, drops);
        free(drops);
    }
}
