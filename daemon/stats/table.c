#include "stats/table.h"

#include <string.h>

#include "stats/stats.h"

#define FIELD(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define TOP(member) FIELD(struct stats, member)
#define PORT(member) FIELD(struct port_stats, member)
#define RULE(member) FIELD(struct rule_stats, member)
#define SINK(member) FIELD(struct sink_counts, member)

const char *const drop_names[DROP_COUNT] = {
    [DROP_NO_BLOCK] = "no_block",
    [DROP_TOO_LONG] = "too_long",
    [DROP_FILTER_FAULT] = "filter_fault",
    [DROP_SHUTDOWN] = "shutdown",
};

const char *const loss_names[LOSS_COUNT] = {
    [LOSS_QUEUE_FULL] = "queue_full",   [LOSS_DISK_FULL] = "disk_full",
    [LOSS_WRITE_ERROR] = "write_error", [LOSS_TOO_LONG] = "too_long",
    [LOSS_TOO_SHORT] = "too_short",     [LOSS_LINK_DOWN] = "link_down",
    [LOSS_SHUTDOWN] = "shutdown",
};

static const struct stat_row reload_rows[] = {
    {"succeeded", STAT_TOTAL, TOP(reloads_succeeded)},
    {"failed", STAT_TOTAL, TOP(reloads_failed)},
    {0},
};

static const struct stat_row buffer_rows[] = {
    {"size_bytes", STAT_LEVEL, TOP(buffer_bytes), "buffer_size_bytes",
     "The size of the packet buffer."},
    {"used_bytes", STAT_LEVEL, TOP(buffer_used_bytes), "buffer_used_bytes",
     "The part of the packet buffer that is in use."},
    {0},
};

static const struct stat_row flow_rows[] = {
    {"tracked", STAT_LEVEL, TOP(flows[FLOWS_TRACKED]), "flows_tracked", "Flows in the flow table."},
    {"evictions", STAT_TOTAL, TOP(flows[FLOWS_EVICTED]), "flow_evictions_total",
     "Live flows that a full flow table forgot."},
    {"followed_evictions", STAT_TOTAL, TOP(flows[FLOWS_EVICTED_FOLLOWED]),
     "flow_followed_evictions_total", "The evictions of flows that a rule was following."},
    {"overflows", STAT_TOTAL, TOP(flows[FLOWS_OVERFLOWED]), "flow_overflows_total",
     "Times that the flow table had no room for a segment's end or a flow's further rule."},
    {"abandoned_gaps", STAT_TOTAL, TOP(flows[FLOWS_ABANDONED_GAPS]), "flow_abandoned_gaps_total",
     "Gaps in TCP streams that were forgotten unfilled, so that no string is found across them."},
    {"abandoned_fragments", STAT_TOTAL, TOP(flows[FLOWS_ABANDONED_FRAGMENTS]),
     "flow_abandoned_fragments_total",
     "Fragments that had no room to wait for their datagram's first."},
    {0},
};

static const struct stat_row name_rows[] = {
    {"used_bytes", STAT_LEVEL, TOP(names[NAMES_USED_BYTES]), "names_used_bytes",
     "Memory that is in use for reassembling host names."},
    {"evictions", STAT_TOTAL, TOP(names[NAMES_EVICTED]), "name_evictions_total",
     "Unfinished hellos and requests that were forgotten for lack of memory."},
    {"timeouts", STAT_TOTAL, TOP(names[NAMES_TIMED_OUT]), "name_timeouts_total",
     "Unfinished hellos and requests whose rest never came."},
    {"overflows", STAT_TOTAL, TOP(names[NAMES_OVERFLOWED]), "name_overflows_total",
     "Times that one connection went past a limit of reassembly."},
    {"skipped", STAT_TOTAL, TOP(names[NAMES_SKIPPED]), "name_skipped_packets_total",
     "Packets that were left out of reassembly, so that the datapath could keep up."},
    {0},
};

static const struct stat_row history_rows[] = {
    {"size_bytes", STAT_LEVEL, TOP(history_bytes), "history_size_bytes",
     "The size of the history buffer."},
    {"used_bytes", STAT_LEVEL, TOP(history_used_bytes), "history_used_bytes",
     "The part of the history buffer that is in use."},
    {"wanted_seconds", STAT_SECONDS, TOP(history_wanted_ns), "history_wanted_seconds",
     "The longest history that a rule asks for."},
    {"reach_seconds", STAT_SECONDS, TOP(history_reach_ns), "history_reach_seconds",
     "How far back the history reaches."},
    {0},
};

static const struct stat_row balancing_rows[] = {
    {"waiting_fragments", STAT_LEVEL, TOP(strays_waiting), "balancing_waiting_fragments",
     "Kept fragments that wait for their datagram's first, to go to its member of a group."},
    {"lone_fragments", STAT_TOTAL, TOP(strays_unmatched), "balancing_lone_fragments_total",
     "Fragments that went to a member by their addresses alone, as no first came in time."},
    {0},
};

static const struct stat_row tail_rows[] = {
    {"sent", STAT_TOTAL, TOP(tail.sent), "tail_sent_packets_total",
     "Packets passed to live readers."},
    {"queued", STAT_LEVEL, TOP(tail.queued), "tail_queued_packets",
     "Packets waiting for live readers."},
    {"dropped", STAT_BY_CAUSE, TOP(tail.lost), "tail_dropped_packets_total",
     "Packets that live readers were too slow for, or left behind.", .label = "cause",
     .causes = loss_names, .is_loss = true},
    {"readers", STAT_LEVEL, TOP(tail_readers), "tail_readers", "Live readers of the kept packets."},
    {0},
};

static const struct stat_row port_rows[] = {
    {"received", STAT_TOTAL, PORT(received), "port_received_packets_total",
     "Packets received on the port.", .is_headline = true},
    {"missed", STAT_TOTAL_IF_KNOWN, PORT(counts.missed), "port_missed_packets_total",
     "Packets that the port lost before receive.", .is_loss = true},
    {"errors", STAT_TOTAL_IF_KNOWN, PORT(counts.errors), "port_errors_total",
     "Frames that the NIC found damaged.", .is_loss = true},
    {"rx_nombuf", STAT_TOTAL_IF_KNOWN, PORT(counts.rx_nombuf), "port_rx_nombuf_total",
     "Times that the driver found no buffer for a ring.", .is_loss = true},
    {"link_up", STAT_FLAG, PORT(link_up), "port_link_up", "1 while the port has a link."},
    {"queues", STAT_BY_QUEUE, PORT(queues), "port_queue_packets_total",
     "Packets received on one of a port's queues.", .label = "queue"},
    {0},
};

static const struct stat_row rule_rows[] = {
    {"packets", STAT_TOTAL, RULE(counts[RULE_PACKETS]), "rule_packets_total",
     "Packets that met the rule.", .is_headline = true},
    {"unrouted", STAT_TOTAL, RULE(counts[RULE_UNROUTED]), "rule_unrouted_packets_total",
     "Packets whose bits in mSendTo have no destination."},
    {"packet_events", STAT_TOTAL, RULE(counts[RULE_PACKET_EVENTS]), "rule_packet_events_total",
     "Packet events that the kernel raised."},
    {"buffer_events", STAT_TOTAL, RULE(counts[RULE_BUFFER_EVENTS]), "rule_buffer_events_total",
     "Buffer events that the kernel raised."},
    {"assert_failures", STAT_TOTAL, RULE(counts[RULE_ASSERT_FAILURES]),
     "rule_assert_failures_total", "Blocks in which an assert of the kernel failed."},
    {"unjudged", STAT_TOTAL, RULE(counts[RULE_UNJUDGED]), "rule_unjudged_packets_total",
     "Packets that the kernel did not see, because it was set aside."},
    {"events_suppressed", STAT_TOTAL, RULE(counts[RULE_EVENTS_SUPPRESSED]),
     "rule_events_suppressed_total", "Events left out by the rate limit."},
    {"records", STAT_TOTAL, RULE(counts[RULE_RECORDS]), "rule_records_total",
     "Records that the kernel emitted."},
    {"records_overflowed", STAT_TOTAL, RULE(counts[RULE_RECORDS_OVERFLOWED]),
     "rule_records_overflowed_total", "Records left out, since their packet had its most."},
    {"flows", STAT_TOTAL, RULE(counts[RULE_FLOWS]), "rule_flows_total",
     "Flows that the rule began to follow."},
    {"followed", STAT_TOTAL, RULE(counts[RULE_FOLLOWED]), "rule_followed_packets_total",
     "Packets taken only for their flow."},
    {"from_history", STAT_TOTAL, RULE(counts[RULE_FROM_HISTORY]), "rule_from_history_packets_total",
     "Packets taken from the history."},
    {"short_histories", STAT_TOTAL, RULE(counts[RULE_SHORT_HISTORIES]),
     "rule_short_histories_total", "Flows some of whose history was no longer held."},
    {"cut_off", STAT_TOTAL, RULE(counts[RULE_CUT_OFF]), "rule_cut_off_packets_total",
     "Packets left out by the rule's cutoff or cutoff_encrypted."},
    {"withheld", STAT_TOTAL, RULE(counts[RULE_WITHHELD]), "rule_withheld_packets_total",
     "Packets of followed flows that a kernel which changes packets did not send."},
    {"first_events_suppressed", STAT_TOTAL, RULE(counts[RULE_FIRST_EVENTS_SUPPRESSED]),
     "rule_first_events_suppressed_total",
     "Flows whose first event was left out by the rate limit."},
    {"set_aside", STAT_FLAG, RULE(set_aside), "rule_set_aside",
     "1 while the rule's kernel is set aside after a fault."},
    {0},
};

static const struct stat_row sink_rows[] = {
    {"sent", STAT_TOTAL, SINK(sent), "destination_sent_packets_total",
     "Packets written or transmitted."},
    {"queued", STAT_LEVEL, SINK(queued), "destination_queued_packets",
     "Packets waiting for the destination."},
    {"dropped", STAT_BY_CAUSE, SINK(lost), "destination_dropped_packets_total",
     "Kept packets that did not reach the destination.", .label = "cause", .causes = loss_names,
     .is_loss = true},
    {"deleted_unprocessed", STAT_TOTAL, SINK(deleted_unprocessed),
     "destination_deleted_unprocessed_files_total",
     "Files that retention deleted before post_rotate had run on them."},
    {"uploaded", STAT_TOTAL, SINK(uploads[UPLOAD_FILES]), "destination_uploaded_files_total",
     "Files that have been uploaded.", .is_sparse = true},
    {"upload_failures", STAT_TOTAL, SINK(uploads[UPLOAD_FAILURES]),
     "destination_upload_failures_total", "Uploads that failed, and are tried again.",
     .is_sparse = true},
    {"upload_backlog", STAT_LEVEL, SINK(uploads[UPLOAD_BACKLOG_FILES]),
     "destination_upload_backlog_files", "Closed files that have yet to be uploaded.",
     .is_sparse = true},
    {"upload_backlog_bytes", STAT_LEVEL, SINK(uploads[UPLOAD_BACKLOG_BYTES]),
     "destination_upload_backlog_bytes",
     "The size of the closed files that have yet to be uploaded.", .is_sparse = true},
    {"deleted_not_uploaded", STAT_TOTAL, SINK(uploads[UPLOAD_DELETED]),
     "destination_deleted_not_uploaded_files_total",
     "Files that retention deleted before they were uploaded.", .is_sparse = true},
    {0},
};

const struct stat_row stat_rows[] = {
    {"backend", STAT_TEXT, TOP(backend), "backend_info", "The back end that runs the filters."},
    {"generation", STAT_LEVEL, TOP(generation), "generation",
     "The rule set in use: 1 at start, and one more for each reload."},
    {"degraded", STAT_FLAG, TOP(degraded), "degraded",
     "1 while there is a problem, which gpucapctl status describes."},
    {"received", STAT_TOTAL, TOP(received), "received_packets_total", "Packets received.",
     .is_headline = true},
    {"kept", STAT_TOTAL, TOP(kept), "kept_packets_total",
     "Packets addressed to at least one destination.", .is_headline = true},
    {"filtered", STAT_TOTAL, TOP(filtered), "filtered_packets_total",
     "Packets that no rule sent anywhere.", .is_headline = true},
    {"in_flight", STAT_LEVEL, TOP(in_flight), "in_flight_packets",
     "Packets received whose outcome is not yet final."},
    {"dropped", STAT_BY_CAUSE, TOP(dropped), "dropped_packets_total",
     "Packets received and then lost before their verdict.", .label = "cause", .causes = drop_names,
     .is_loss = true, .is_headline = true},
    {"missed", STAT_TOTAL_IF_KNOWN, TOP(missed), "missed_packets_total",
     "Packets that the NICs or the kernel lost before receive.", .is_loss = true,
     .is_headline = true},
    {"late", STAT_TOTAL, TOP(late), "late_packets_total",
     "Packets out of time order, because a queue stalled."},
    {"duplicates", STAT_TOTAL, TOP(dedup[DEDUP_DUPLICATES]), "duplicates_total",
     "Copies that dedup left out. They also count as filtered."},
    {"dedup_evictions", STAT_TOTAL, TOP(dedup[DEDUP_EVICTED]), "dedup_evictions_total",
     "Packets that dedup forgot early, so that a copy would have been kept."},
    {"undecoded", STAT_BY_TYPE, TOP(undecoded), "undecoded_packets_total",
     "Frames in which a rule needed IP and found none.", .label = "ether_type"},
    {"events_lost", STAT_TOTAL, TOP(events_lost), "events_lost_total",
     "Events that did not reach the events file."},
    {"worker_faults", STAT_TOTAL, TOP(worker_faults), "worker_faults_total",
     "Crashes, GPU errors and timeouts of a worker."},
    {"reloads", STAT_GROUP, .metric = "reloads_total", "Reloads of the settings.",
     .label = "result", .members = reload_rows},
    {"buffer", STAT_GROUP, .members = buffer_rows},
    {"flows", STAT_GROUP, .members = flow_rows},
    {"names", STAT_GROUP, .members = name_rows},
    {"history", STAT_GROUP, .members = history_rows},
    {"balancing", STAT_GROUP, .members = balancing_rows},
    {"tail", STAT_GROUP, .members = tail_rows},
    {"ports", STAT_PORTS, .label = "port", .members = port_rows},
    {"rules", STAT_RULES, .label = "rule", .members = rule_rows, .is_sparse = true},
    {"destinations", STAT_SINKS, .label = "destination", .members = sink_rows},
    {0},
};

const struct stat_row *stat_find(const struct stat_row rows[], const char *key)
{
    for (const struct stat_row *row = rows; row && row->key; row++)
        if (strcmp(row->key, key) == 0)
            return row;
    return NULL;
}
