/* The options that gpucap and gpucap-bench have in common. */
#pragma once

#include "programs/options.h"

/* --inner and the lists. */
struct option_table list_options(struct settings *settings, struct rule_settings *rule);

/* --kernel and what goes with it. */
struct option_table flow_options(struct settings *settings);

struct ids_options {
    bool balances;
};

/* The caller gives each destination the port's `strip`. */
struct option_table ids_options(struct ids_options *options, struct settings *settings,
                                struct port_settings *port);

struct option_table kernel_options(struct rule_settings *rule);

/* --backend, --buffer and the like. */
struct option_table pipeline_options(struct settings *settings);

/* Refuses options that mean nothing without another. */
int rule_options_check(const struct rule_settings *rule, struct error *error);
