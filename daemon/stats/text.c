/* The closing lines of a run. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "stats/stats.h"

#define UNDECODED_PERCENT_LEAST 10

/* "12 dropped (no_block 10, too_long 2)". The caller frees it. */
static char *describe_drops(uint64_t total, const char *const names[], const uint64_t counts[],
                            size_t length)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    bool any = false;
    fprintf(out, "%" PRIu64 " dropped", total);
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
    if (stats->flows[FLOWS_ABANDONED_GAPS])
        log_info("gaps in TCP streams that were given up unfilled: %" PRIu64,
                 stats->flows[FLOWS_ABANDONED_GAPS]);
    if (stats->flows[FLOWS_ABANDONED_FRAGMENTS])
        log_warning("fragments that had no room to wait for their datagram's first: %" PRIu64,
                    stats->flows[FLOWS_ABANDONED_FRAGMENTS]);
}

static void log_names(const uint64_t counts[NAME_COUNT_KINDS])
{
    if (counts[NAMES_EVICTED] || counts[NAMES_OVERFLOWED])
        log_warning("host names may have been missed: reassembly gave up on %" PRIu64
                    " connections or datagrams for lack of memory, and on %" PRIu64
                    " that had a long gap or message",
                    counts[NAMES_EVICTED], counts[NAMES_OVERFLOWED]);
    if (counts[NAMES_SKIPPED])
        log_warning("host names may have been missed: reassembly skipped %" PRIu64
                    " packets to keep up",
                    counts[NAMES_SKIPPED]);
}

static void log_undecoded(const struct stats *stats)
{
    uint64_t total = 0;
    const struct undecoded_stats *most = NULL;
    for (const struct undecoded_stats *each = stats->undecoded;
         each < stats->undecoded + UNDECODED_TYPES; each++) {
        total += each->is_expected ? 0 : each->count;
        most = !each->is_expected && (!most || each->count > most->count) ? each : most;
    }
    if (most && total && 100 * total >= UNDECODED_PERCENT_LEAST * stats->received)
        log_warning("%" PRIu64 " of the packets could not be decoded as far as IP, so rules that "
                    "need IP may have missed them. The commonest EtherType among them is %s",
                    total, most->type);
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
    char *drops = describe_drops(stats_dropped(stats), drop_names, stats->dropped, DROP_COUNT);
    log_info("%" PRIu64 " packet%s received: %" PRIu64 " kept, %" PRIu64 " filtered, %s",
             stats->received, stats->received == 1 ? "" : "s", stats->kept, stats->filtered, drops);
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
    if (stats->dedup[DEDUP_DUPLICATES])
        log_info("duplicates among those filtered: %" PRIu64, stats->dedup[DEDUP_DUPLICATES]);
    if (stats->dedup[DEDUP_EVICTED])
        log_warning("duplicates may have been kept: dedup had no room to remember %" PRIu64
                    " packets for its whole time",
                    stats->dedup[DEDUP_EVICTED]);
    log_names(stats->names);
    log_undecoded(stats);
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
        drops = describe_drops(sink_counts_lost(sink->counts), loss_names, sink->counts.lost,
                               LOSS_COUNT);
        log_info("%s: %" PRIu64 " sent, %s", sink->name, sink->counts.sent, drops);
        free(drops);
    }
}
