#include "stats/counters.h"

const char *const loss_names[LOSS_COUNT] = {
    [LOSS_QUEUE_FULL] = "queue_full",   [LOSS_DISK_FULL] = "disk_full",
    [LOSS_WRITE_ERROR] = "write_error", [LOSS_TOO_LONG] = "too_long",
    [LOSS_TOO_SHORT] = "too_short",     [LOSS_LINK_DOWN] = "link_down",
    [LOSS_SHUTDOWN] = "shutdown",
};

void sink_counts_add(struct sink_counts *total, struct sink_counts more)
{
    total->sent += more.sent;
    total->queued += more.queued;
    total->deleted_unprocessed += more.deleted_unprocessed;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        total->lost[cause] += more.lost[cause];
}

uint64_t sink_counts_lost(struct sink_counts counts)
{
    uint64_t lost = 0;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        lost += counts.lost[cause];
    return lost;
}
