/* One measured run of the real pipeline. */
#pragma once

#include "workload.h"

struct bench {
    struct settings *settings; /* with its rule, but no port or capture yet */
    struct workload workload;
    const char *needs_workload; /* an option that does, or NULL */
    const char *list_output;
    bool with_rival;
    const char *replay;
    const char *output; /* NULL is a temporary file */
    uint64_t frame_size;
    uint64_t queues;
    uint64_t flows; /* 0 leaves each frame its own addresses */
    uint64_t duration_ns;
    double rate; /* 0 is unpaced */
    bool rate_in_gbps;
    bool as_json;
    bool indexes;
};

/* Prints the report, logs any failure and returns the exit status. */
enum status bench_run(const struct bench *bench);
