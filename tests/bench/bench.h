/* What gpucap-bench has been asked to measure. */
#pragma once

#include "workload.h"

#define MAX_REPEATS 25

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
    uint64_t frame_size;
    uint64_t queues;
    uint64_t transmit_queues; /* 0 if it was not given */
    uint64_t rule_count;
    uint64_t flows; /* 0 leaves each frame its own addresses */
    uint64_t duration_ns;
    uint64_t repeats;
    uint64_t reload_ns; /* 0 is never */
    double rate;        /* 0 is unpaced */
    bool rate_in_gbps;
    bool profiles;
    bool as_json;
    bool indexes;
};
