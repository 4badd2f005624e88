/* One version of the rules, as the start or a reload gave it: a program for the worker,
 * and a policy for the datapath. */
#pragma once

#include "datapath/policy.h"
#include "lists/set.h"
#include "output/sink_registry.h"
#include "ruleset/buffers.h"
#include "ruleset/compiler.h"
#include "ruleset/inputs.h"

struct ruleset {
    struct policy policy;
    unsigned users;
    struct ruleset *base; /* if set, the lists, buffers, sinks and accounts are that one's */
    struct program *program;
    unsigned link_count; /* that its expressions were compiled for */
    struct list_set lists;
    struct buffer_set buffers;
    struct build build;
    bool is_refused; /* which is told once it has compiled, since that error would say more */
    struct error refusal;
    uint64_t timeout_ns;
    struct account *accounts[MAX_RULES];
    struct account *group_accounts[MAX_GROUPS];
    struct sink_entry *entries[MAX_SINKS + MAX_PORTS]; /* for the policy's sinks */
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

/* Frees it with its last user. It starts with one. */
void ruleset_release(struct ruleset *ruleset);
