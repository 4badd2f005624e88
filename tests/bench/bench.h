/* What gpucap-bench has been asked to measure. */
#pragma once

#include "programs/shared_options.h"
#include "workload.h"

#define MAX_REPEATS 25
#define BALANCED_PORTS 4

enum rate_kind {
    RATE_NO_DROP,
    RATE_SHARE, /* a percentage of that */
    RATE_MPPS,
    RATE_GBPS,
    RATE_MAX, /* unpaced */
};

struct bench {
    struct settings *settings; /* with its rules, but no port or capture yet */
    struct workload workload;
    const char *needs_workload; /* an option that does, or NULL */
    const char *list_output;
    bool with_peer;
    const char *contenders; /* NULL for a single run */
    const char *replay;
    const char *output; /* NULL is a temporary file */
    bool forwards;      /* to a port, in place of any file */
    const char *follow; /* the expression of a second rule, which follows flows; or NULL */
    struct ids_options ids;
    struct port_settings port; /* only its `strip` is set */
    bool tunnels;
    bool tails;
    bool checks_only_counts;
    int damage; /* an enum damage */
    uint64_t frame_size;
    uint64_t frames; /* for each queue */
    uint64_t queues;
    uint64_t transmit_queues; /* 0 if it was not given */
    uint64_t stripes;         /* likewise */
    uint64_t rule_count;
    uint64_t flows;             /* 0 leaves each frame its own addresses */
    uint64_t connection_period; /* in frames; 0 is none */
    uint64_t duration_ns;
    uint64_t repeats;
    uint64_t reload_ns; /* 0 is never */
    enum rate_kind rate_kind;
    double rate; /* in that kind's unit; 100 for the no-drop rate */
    bool profiles;
    bool as_json;
    bool indexes;
};

/* Whether a packet's verdict may depend on others, so that a drop can change it. */
static inline bool bench_reassembles(const struct bench *bench)
{
    return bench->connection_period ||
           (bench->replay && (rule_has_names(&bench->settings->rules[0]) ||
                              bench->workload.kind == WORKLOAD_DOMAINS));
}

static inline unsigned bench_null_ports(const struct bench *bench)
{
    return bench->ids.balances ? BALANCED_PORTS : bench->forwards;
}

/* Whether the oracle, which takes each frame as it is, may expect more than is due. */
static inline bool bench_keeps_fewer(const struct bench *bench)
{
    return (bench->settings->dedup_ns && !bench->flows) ||
           (bench->replay && bench->settings->rules[0].cutoff_encrypted);
}

static inline bool bench_searches(const struct bench *bench)
{
    return bench->rate_kind == RATE_NO_DROP || bench->rate_kind == RATE_SHARE;
}

/* Whether the search's best trial has all that was asked for, so that no other need follow. */
static inline bool bench_reports_best(const struct bench *bench)
{
    return bench->rate_kind == RATE_NO_DROP && !bench->reload_ns && !bench->profiles;
}
