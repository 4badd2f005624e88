/* What systemd is told. Without systemd, none of it does anything. Main thread only. */
#pragma once

#include "pipeline/pipeline.h"

struct systemd {
    uint64_t watchdog_ns; /* 0 if there is none */
    uint64_t fed_ns;
    uint64_t told_ns; /* the last status text's time, and the counts then */
    uint64_t received;
    uint64_t kept;
    bool stopping;
};

void systemd_ready(struct systemd *systemd);
void systemd_stopping(struct systemd *systemd);

/* Feeds the watchdog, if that is due and the pipeline has advanced. */
void systemd_feed(struct systemd *systemd, struct pipeline *pipeline);

void systemd_tell_status(struct systemd *systemd, const struct stats *stats);
