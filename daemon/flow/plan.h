/* What one version of the rules wants of flows. Masks have a bit for each rule. */
#pragma once

#include "flow/timeouts.h"
#include "lists/set.h"
#include "rules/program.h"

/* Rules with history whose kernels change packets. Each keeps its own version of every packet. */
#define HELD_EDITS_MOST 8
#define PLAN_EPOCHS 31

struct flow_rule {
    uint32_t id; /* what flows know it by; it stays the same over reloads */
    uint32_t kernel;
    uint64_t cutoff_bytes;
    uint64_t history_ns;
    uint64_t excepted_by;
    uint64_t covered; /* the rules that add nothing for a packet which this one has met */
    counter *matches; /* raised for packets that get no pick */
    counter *cut_off;
    /* With a kernel. */
    uint32_t kernel_bit; /* among a verdict's rules */
    uint32_t granted;    /* the bits of its mSendTo that can begin a flow */
    uint64_t fingerprint;
    /* For each bit of its mSendTo: what flows know that sink by, whatever its place in `to`
     * becomes. */
    uint8_t sink_ids[MAX_SINKS];
    uint32_t sinks; /* a bit for each of those ids */
};

struct flow_plan {
    uint64_t all;
    uint64_t verdict_bits; /* the rules, and the bits of their own that kernels have */
    uint64_t stateful;     /* they have flow or a cutoff */
    uint64_t following;
    uint64_t cutting;
    uint64_t cutting_encrypted;
    uint64_t splitting;           /* their strings match across segments */
    uint64_t excepted;            /* other rules leave out what they take */
    uint64_t shadowing;           /* they follow flows only for that */
    uint64_t excepting_flows;     /* they except a stateful rule */
    uint64_t excepting_histories; /* they have both except and history */
    uint64_t naming;              /* they get the name finder's names */
    uint64_t replaying;
    uint64_t with_kernel;
    uint64_t choosing;  /* they follow, and a kernel chooses where to */
    uint64_t editing;   /* and that kernel changes packets, so it judges every one */
    uint64_t rewriting; /* likewise their bytes, and not only their sizes */
    uint64_t telling;   /* a match may have an effect even past the cutoff */
    uint64_t listening[MAX_PORTS];
    uint32_t held_ports; /* whose packets may go to a sink that has history */
    uint32_t newest_id;
    uint32_t epoch; /* plans take those from 1 to PLAN_EPOCHS in turn */
    struct flow_timeouts timeouts;
    uint64_t history_ns; /* the longest */
    uint64_t dedup_ns;
    bool has_scopes; /* by flow_key */
    bool balances;   /* a rule sends to a group */
    const struct list_set *lists;
    uint32_t longest_string;     /* in the lists of the splitting rules */
    unsigned string_table_count; /* likewise */
    const struct table *string_tables[MAX_RULES];
    const struct list *string_lists[MAX_RULES];
    struct flow_rule rules[MAX_RULES];
};

/* All but the ids and the counters. The plan starts as zeros, and the lists must outlive it. */
void flow_plan_make(struct flow_plan *plan, const struct settings *settings,
                    const struct program *program, const struct list_set *lists);

/* The rules that listen to any of those ports. */
static inline uint64_t flow_plan_hearing(const struct flow_plan *plan, uint64_t ports)
{
    uint64_t rules = 0;
    while (ports)
        rules |= plan->listening[take_lowest_bit(&ports)];
    return rules;
}

/* Those of the rules that have both except and history, as a held packet keeps them. */
uint8_t flow_plan_pack_barred(const struct flow_plan *plan, uint64_t rules);

/* From a kernel's mSendTo to its rule's sink ids, and back. */
uint32_t flow_rule_ids_of(const struct flow_rule *rule, uint32_t send_to);
uint32_t flow_rule_send_to(const struct flow_rule *rule, uint32_t ids);

/* The same for all rule sets of a process. */
uint64_t flow_seed(void);
