/* One version of the rules, as the start or a reload gave it: its program, and where each rule
 * sends packets. Once it is connected, the datapath only reads it. */
#pragma once

#include "lists/set.h"
#include "output/sink_registry.h"
#include "ruleset/buffers.h"
#include "ruleset/compiler.h"
#include "ruleset/flow_memory.h"
#include "ruleset/inputs.h"

#define NO_KERNEL (-1)

struct route {
    int kernel; /* its number in the program */
    bool event;
    uint32_t sinks;          /* a bit for each of the sinks that the rule names */
    uint32_t captures;       /* those that are not ports */
    uint32_t unjudged_sinks; /* those that get its packets once its kernel is set aside */
    uint32_t granted;        /* the bits of a kernel's mSendTo that have a sink */
    uint8_t sink_of_bit[MAX_SINKS];
    struct account *account;
};

struct ruleset {
    uint64_t number; /* users know it as the generation */
    unsigned users;
    struct ruleset
        *base; /* if set, the lists, the buffers, the sinks and the accounts are that one's */
    struct program *program;
    unsigned link_count; /* that its expressions were compiled for */
    struct list_set lists;
    struct buffer_set buffers;
    struct flow_plan flows;
    struct flow_memory memory; /* the pipeline's */
    struct build build;
    bool is_refused; /* which is told once it has compiled, since that error would say more */
    struct error refusal;
    uint64_t timeout_ns;
    uint64_t event_interval_ns;

    unsigned rule_count;
    struct route routes[MAX_RULES];
    const char *rule_names[MAX_RULES];
    /* The captures, then the ports that rules name. After those come the ports that only earlier
     * rules did, which may still have a backlog. */
    unsigned named_count;
    unsigned sink_count;
    struct sink_entry *entries[MAX_SINKS + MAX_PORTS];
    uint64_t delays_ns[MAX_SINKS]; /* the longest history that each gets */
    uint32_t unused_captures;      /* these are new, so any history is in time for them */
};

/* Generates the program, loads the lists, and checks that each sink can take its packets. It
 * has no effect on any file. Returns NULL on failure. */
struct ruleset *ruleset_new(const struct settings *settings, const struct inputs *inputs,
                            struct error *error);

/* The same rules, connected already, for the kinds of link that the input has shown by now. It
 * reads no kernel and no list again. It needs the pipeline's lock. Returns NULL on failure. */
struct ruleset *ruleset_extend(const struct ruleset *previous, const struct settings *settings,
                               const struct inputs *inputs, struct error *error);

/* Compiles the program, unless it has been for that machine. `includes` may be NULL. */
int ruleset_build(struct ruleset *ruleset, struct machine machine, struct paths *includes,
                  struct error *error);

/* Opens the sinks. This and ruleset_release need the pipeline's lock. */
int ruleset_connect(struct ruleset *ruleset, const struct settings *settings,
                    const struct inputs *inputs, struct sink_registry *sink_registry,
                    struct error *error);

/* Once it is connected. Rules that `previous` has under the same names keep their flows; it may be
 * NULL. */
void ruleset_adopt_flows(struct ruleset *ruleset, const struct ruleset *previous);

bool ruleset_has_sink(const struct ruleset *ruleset, const struct sink_entry *entry);

/* Frees it with its last user. It starts with one. */
void ruleset_release(struct ruleset *ruleset);

/* The sinks that a kernel's bits stand for. */
static inline uint32_t route_sinks(const struct route *route, uint32_t send_to)
{
    uint32_t sinks = 0;
    for (uint64_t bits = send_to & route->granted; bits;)
        sinks |= 1u << route->sink_of_bit[take_lowest_bit(&bits)];
    return sinks;
}

/* Appends a sink to a rule's sinks. */
void route_add(struct route *route, unsigned sink);
