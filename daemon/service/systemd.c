#include "service/systemd.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"

/* systemd ignores a message of more than 4 KiB. */
#define STATUS_PROBLEMS 5

void systemd_ready(struct systemd *systemd)
{
    uint64_t watchdog_us = 0;
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        systemd->watchdog_ns = watchdog_us * US;
    sd_notify(0, "READY=1");
}

void systemd_stopping(struct systemd *systemd)
{
    if (!systemd->stopping)
        sd_notify(0, "STOPPING=1\nSTATUS=Delivering the last packets");
    systemd->stopping = true;
}

void systemd_feed(struct systemd *systemd, struct pipeline *pipeline)
{
    if (!systemd->watchdog_ns || clock_now() - systemd->fed_ns < systemd->watchdog_ns / 4 ||
        !pipeline_has_advanced(pipeline))
        return;
    sd_notify(0, "WATCHDOG=1");
    systemd->fed_ns = clock_now();
}

void systemd_tell_status(struct systemd *systemd, const struct stats *stats)
{
    if (systemd->stopping)
        return;
    uint64_t now_ns = clock_now();
    double seconds = (double)(now_ns - systemd->told_ns) / SECOND;
    char *text;
    FILE *out = must(open_memstream(&text, &(size_t){0}));
    fputs(stats->degraded ? "STATUS=Degraded: " : "STATUS=", out);
    for (unsigned i = 0; i < MIN(stats->problem_count, STATUS_PROBLEMS); i++)
        fprintf(out, "%s. ", stats->problems[i]);
    fprintf(
        out,
        "Generation %" PRIu64 " on %s: %.0f packets/s, %.0f/s kept, %" PRIu64 " dropped in all",
        stats->generation, stats->backend, (double)(stats->received - systemd->received) / seconds,
        (double)(stats->kept - systemd->kept) / seconds, stats_dropped(stats) + stats_lost(stats));
    fclose(out);
    /* A newline would start another field, and systemd ignores text that is not UTF-8. */
    for (char *at = text; *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
            *at = '?';
    sd_notify(0, text);
    free(text);
    systemd->told_ns = now_ns;
    systemd->received = stats->received;
    systemd->kept = stats->kept;
}
