/* A snapshot of the counters. Always, received = kept + filtered + in_flight + the drops. */
#pragma once

#include <sys/types.h>

#include <jansson.h>

#include "base/event.h"
#include "config/settings.h"
#include "stats/counters.h"

#define STATS_TEXT_BYTES 512
#define STATS_PROBLEMS 16

struct stats {
    const char *backend;
    char device[128];
    uint64_t generation;
    pid_t worker; /* these two may be 0 */
    pid_t standby;
    uint64_t worker_faults;
    uint64_t reloads_succeeded;
    uint64_t reloads_failed;
    uint64_t buffer_bytes;
    uint64_t buffer_used_bytes;
    bool degraded;
    unsigned problem_count; /* the first few reasons for that */
    char problems[STATS_PROBLEMS][STATS_TEXT_BYTES];

    uint64_t received;
    uint64_t kept;
    uint64_t filtered;
    uint64_t in_flight;
    uint64_t dropped[DROP_COUNT];
    int64_t missed; /* or COUNT_UNKNOWN */
    uint64_t late;
    uint64_t events_lost;

    struct undecoded_stats {
        char type[8]; /* "0x88cc" or a word; empty from the first that is unused */
        uint64_t count;
        bool is_expected; /* such frames never hold IP */
    } undecoded[UNDECODED_TYPES];

    uint64_t dedup[DEDUP_COUNT_KINDS];
    uint64_t strays_waiting;
    uint64_t strays_unmatched;
    uint64_t names[NAME_COUNT_KINDS];
    uint64_t flows[FLOW_COUNT_KINDS];
    uint64_t history_bytes; /* 0 until a rule has had history */
    uint64_t history_used_bytes;
    uint64_t history_wanted_ns;
    uint64_t history_reach_ns;

    unsigned port_count;
    struct port_stats {
        const char *name;
        uint64_t received;
        unsigned queue_count;
        uint64_t queues[MAX_QUEUES]; /* each one's share of that */
        struct source_counts counts;
        bool link_up;
    } ports[MAX_PORTS];

    unsigned rule_count;
    struct rule_stats {
        char name[NAME_MAX_BYTES + 1];
        char kernel[STATS_TEXT_BYTES]; /* empty if it has none */
        bool set_aside;
        uint64_t counts[RULE_COUNT_KINDS];
        uint64_t assert_line;
    } rules[MAX_RULES];

    unsigned sink_count;
    struct sink_stats {
        char name[STATS_TEXT_BYTES];
        struct sink_counts counts;
    } sinks[2 * MAX_SINKS]; /* then former ones that lost packets */

    unsigned tail_readers;
    struct sink_counts tail; /* over all live readers, past ones too */
};

void stats_add_problem(struct stats *stats, const char *format, ...) PRINTF_LIKE(2);

uint64_t stats_dropped(const struct stats *stats);

/* Over all sinks. */
uint64_t stats_lost(const struct stats *stats);

/* The caller releases it. */
json_t *stats_json(const struct stats *stats);

/* What stats_json returned, in Prometheus's text format. The caller frees it. */
char *stats_metrics(json_t *stats);

/* The closing lines of a run. */
void stats_log(const struct stats *stats, bool live);
