/* gpucap's options for what it prints in place of its own line for each packet. */
#pragma once

#include "programs/options.h"

struct print_options {
    struct paths words; /* those that were typed for tcpdump */
    bool needs_tcpdump; /* -n, -q and -v alone do not */
    bool beside_file;   /* --print */
    bool counts;
    unsigned time_level; /* the number of -t */
};

struct option_table print_options(struct print_options *options);
