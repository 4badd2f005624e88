#include "stats/counters.h"

void sink_counts_add(struct sink_counts *total, struct sink_counts more)
{
    total->sent += more.sent;
    total->queued += more.queued;
    total->deleted_unprocessed += more.deleted_unprocessed;
    for (int kind = 0; kind < UPLOAD_COUNT_KINDS; kind++)
        total->uploads[kind] += more.uploads[kind];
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
