/* From the counters' JSON to Prometheus's text format.
 *
 * The JSON is walked, not picked from, so that no count can be left out. A number's path is its
 * keys joined by dots, less those that become labels: rules.dns.packets has the path rules.packets
 * and the label rule="dns". A path that the table lacks gets a name made from its keys. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "service/metrics.h"

/* The objects whose keys are labels. */
static const struct group {
    const char *path;
    const char *label;
    const char *stem; /* of a made-up name */
} groups[] = {
    {"dropped", "cause", "dropped"},
    {"reloads", "result", "reloads"},
    {"ports", "port", "port"},
    {"ports.queues", "queue", "port_queue"},
    {"rules", "rule", "rule"},
    {"destinations", "destination", "destination"},
    {"destinations.dropped", "cause", "destination_dropped"},
    {"tail.dropped", "cause", "tail_dropped"},
};

/* A name that ends in _total is a counter, and any other a gauge. */
static const struct metric {
    const char *path;
    const char *name;
    const char *help;
} known[] = {
    {"backend", "backend_info", "The back end that runs the filters."},
    {"generation", "generation", "The rule set in use: 1 at start, and one more for each reload."},
    {"degraded", "degraded", "1 while there is a problem, which gpucapctl status describes."},
    {"received", "received_packets_total", "Packets received."},
    {"kept", "kept_packets_total", "Packets addressed to at least one destination."},
    {"filtered", "filtered_packets_total", "Packets that no rule sent anywhere."},
    {"in_flight", "in_flight_packets", "Packets received whose outcome is not yet final."},
    {"dropped", "dropped_packets_total", "Packets received and then lost before their verdict."},
    {"missed", "missed_packets_total", "Packets that the NICs or the kernel lost before receive."},
    {"late", "late_packets_total", "Packets out of time order, because a queue stalled."},
    {"events_lost", "events_lost_total", "Events that did not reach the events file."},
    {"worker_faults", "worker_faults_total", "Crashes, GPU errors and timeouts of a worker."},
    {"reloads", "reloads_total", "Reloads of the settings."},
    {"buffer.size_bytes", "buffer_size_bytes", "The size of the packet buffer."},
    {"buffer.used_bytes", "buffer_used_bytes", "The part of the packet buffer that is in use."},
    {"flows.tracked", "flows_tracked", "Flows in the flow table."},
    {"flows.evictions", "flow_evictions_total", "Live flows that a full flow table forgot."},
    {"flows.followed_evictions", "flow_followed_evictions_total",
     "The evictions of flows that a rule was following."},
    {"flows.overflows", "flow_overflows_total",
     "Times that the flow table had no room for a segment's end or a flow's further rule."},
    {"history.size_bytes", "history_size_bytes", "The size of the history buffer."},
    {"history.used_bytes", "history_used_bytes", "The part of the history buffer that is in use."},
    {"history.wanted_seconds", "history_wanted_seconds",
     "The longest history that a rule asks for."},
    {"history.reach_seconds", "history_reach_seconds", "How far back the history reaches."},
    {"ports.received", "port_received_packets_total", "Packets received on the port."},
    {"ports.missed", "port_missed_packets_total", "Packets that the port lost before receive."},
    {"ports.errors", "port_errors_total", "Frames that the NIC found damaged."},
    {"ports.rx_nombuf", "port_rx_nombuf_total",
     "Times that the driver found no buffer for a ring."},
    {"ports.queues", "port_queue_packets_total", "Packets received on one of a port's queues."},
    {"ports.link_up", "port_link_up", "1 while the port has a link."},
    {"rules.packets", "rule_packets_total", "Packets that met the rule."},
    {"rules.unrouted", "rule_unrouted_packets_total",
     "Packets whose bits in mSendTo have no destination."},
    {"rules.packet_events", "rule_packet_events_total", "Packet events that the kernel raised."},
    {"rules.buffer_events", "rule_buffer_events_total", "Buffer events that the kernel raised."},
    {"rules.assert_failures", "rule_assert_failures_total",
     "Blocks in which an assert of the kernel failed."},
    {"rules.unjudged", "rule_unjudged_packets_total",
     "Packets that the kernel did not see, because it was set aside."},
    {"rules.events_suppressed", "rule_events_suppressed_total",
     "Events left out by the rate limit."},
    {"rules.first_events_suppressed", "rule_first_events_suppressed_total",
     "Flows whose first event was left out by the rate limit."},
    {"rules.records", "rule_records_total", "Records that the kernel emitted."},
    {"rules.records_overflowed", "rule_records_overflowed_total",
     "Records left out, since their packet had its most."},
    {"rules.flows", "rule_flows_total", "Flows that the rule began to follow."},
    {"rules.followed", "rule_followed_packets_total", "Packets taken only for their flow."},
    {"rules.from_history", "rule_from_history_packets_total", "Packets taken from the history."},
    {"rules.short_histories", "rule_short_histories_total",
     "Flows some of whose history was no longer held."},
    {"rules.cut_off", "rule_cut_off_packets_total", "Packets left out by the rule's cutoff."},
    {"rules.withheld", "rule_withheld_packets_total",
     "Packets of followed flows that a kernel which changes packets did not send."},
    {"rules.set_aside", "rule_set_aside", "1 while the rule's kernel is set aside after a fault."},
    {"destinations.sent", "destination_sent_packets_total", "Packets written or transmitted."},
    {"destinations.queued", "destination_queued_packets", "Packets waiting for the destination."},
    {"destinations.dropped", "destination_dropped_packets_total",
     "Kept packets that did not reach the destination."},
    {"destinations.deleted_unprocessed", "destination_deleted_unprocessed_files_total",
     "Files that retention deleted before post_rotate had run on them."},
    {"tail.readers", "tail_readers", "Live readers of the kept packets."},
    {"tail.sent", "tail_sent_packets_total", "Packets passed to live readers."},
    {"tail.queued", "tail_queued_packets", "Packets waiting for live readers."},
    {"tail.dropped", "tail_dropped_packets_total",
     "Packets that live readers were too slow for, or left behind."},
};

/* Where the walk is. */
struct place {
    const char *path;
    const char *stem;
    const char *labels;
    bool labelled; /* the last key became a label */
};

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static char *join(const char *left, const char *between, const char *right)
{
    return text_format("%s%s%s", left, *left ? between : "", right);
}

static char *add_label(const char *labels, const char *name, const char *value)
{
    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    fprintf(out, "%s%s%s=\"", labels, *labels ? "," : "", name);
    for (const char *at = value; *at; at++) {
        if (strchr("\\\"\n", *at))
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
    fclose(out);
    return must(text.data);
}

static char *make_up_name(const char *stem, const json_t *value)
{
    bool counts = json_is_integer(value) && !ends_with(stem, "_bytes");
    const char *ending = json_is_string(value) ? "_info" : counts ? "_total" : "";
    char *name = text_format("gpucap_%s%s", stem, ending);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
    return name;
}

/* `families` holds each metric's lines under its name, since they must be written together. */
static void add_line(json_t *families, const char *name, char *line)
{
    if (!json_object_get(families, name))
        json_object_set_new(families, name, json_array());
    json_array_append_new(json_object_get(families, name), json_string(line));
    free(line);
}

static void add_sample(json_t *families, const struct place *place, const json_t *value)
{
    const struct metric *metric = NULL;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(known[i].path, place->path) == 0)
            metric = &known[i];
    char *name = metric ? text_format("gpucap_%s", metric->name) : make_up_name(place->stem, value);
    if (!json_object_get(families, name)) {
        add_line(families, name,
                 text_format("# HELP %s %s", name,
                             metric ? metric->help : "See gpucapctl stats for this count."));
        add_line(
            families, name,
            text_format("# TYPE %s %s", name, ends_with(name, "_total") ? "counter" : "gauge"));
    }

    /* A text can only be a label, on a sample that is always 1. */
    const char *last_key = strrchr(place->path, '.');
    char *labels = json_is_string(value)
                       ? add_label(place->labels, last_key ? last_key + 1 : place->path,
                                   json_string_value(value))
                       : text_copy(place->labels);
    char *series = *labels ? text_format("%s{%s}", name, labels) : text_copy(name);
    if (json_is_real(value))
        add_line(families, name, text_format("%s %.17g", series, json_real_value(value)));
    else
        add_line(families, name,
                 text_format("%s %" JSON_INTEGER_FORMAT, series,
                             json_is_integer(value) ? json_integer_value(value)
                                                    : !json_is_false(value)));
    free(series);
    free(labels);
    free(name);
}

static void walk(json_t *families, const struct place *place, json_t *value)
{
    if (json_is_number(value) || json_is_boolean(value) || json_is_string(value))
        add_sample(families, place, value);

    const struct group *group = NULL;
    for (size_t i = 0; i < COUNT_OF(groups) && !place->labelled; i++)
        if (strcmp(groups[i].path, place->path) == 0)
            group = &groups[i];
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        json_t *member = json_object_iter_value(at);
        if (group) {
            char *labels = add_label(place->labels, group->label, key);
            walk(families, &(struct place){place->path, group->stem, labels, true}, member);
            free(labels);
        } else {
            char *path = join(place->path, ".", key);
            char *stem = join(place->stem, "_", key);
            walk(families, &(struct place){path, stem, place->labels, false}, member);
            free(stem);
            free(path);
        }
    }
}

char *metrics_format(json_t *stats)
{
    json_t *families = must(json_object());
    walk(families, &(struct place){"", "", "", false}, stats);

    struct bytes text;
    FILE *out = must(open_memstream(&text.data, &text.size));
    for (void *at = json_object_iter(families); at; at = json_object_iter_next(families, at)) {
        const json_t *lines = json_object_iter_value(at);
        for (size_t i = 0; i < json_array_size(lines); i++)
            fprintf(out, "%s\n", json_string_value(json_array_get(lines, i)));
    }
    fclose(out);
    json_decref(families);
    return must(text.data);
}
