/* What one version of the rules wants of flows. Masks have a bit for each rule. */
#pragma once

#include "lists/set.h"
#include "rules/program.h"

struct flow_rule {
    uint32_t id; /* what flows know it by; it stays the same over reloads */
    uint32_t kernel;
    uint64_t cutoff_bytes;
    uint64_t history_ns;
    counter *matches; /* raised for packets that get no pick */
    counter *cut_off;
};

struct flow_plan {
    uint64_t all;
    uint64_t claiming; /* they have flow or cutoff */
    uint64_t following;
    uint64_t cutting;
    uint64_t splitting;
    uint64_t recalling;
    uint64_t with_kernel;
    uint64_t telling; /* a match may have an effect even past the cutoff */
    uint64_t listening[MAX_PORTS];
    uint32_t held_ports; /* whose packets may go to a capture that has history */
    uint32_t newest_id;
    uint64_t timeout_ns;
    uint64_t history_ns; /* the longest */
    const struct list_set *lists;
    uint32_t longest_string;     /* in the lists of the splitting rules */
    unsigned string_table_count; /* likewise */
    const struct table *string_tables[MAX_RULES];
    struct flow_rule rules[MAX_RULES];
};

/* All but the ids and the counters. The plan starts as zeros, and the lists must outlive it. */
void flow_plan_make(struct flow_plan *plan, const struct settings *settings,
                    const struct program *program, const struct list_set *lists);

/* The same for all rule sets of a process. */
uint64_t flow_seed(void);
