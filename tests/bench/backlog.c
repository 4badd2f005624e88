#include "backlog.h"

#include <math.h>

#include "base/clock.h"

#define SLICE_NS (125 * MS)
#define LEAST_SLICES 4
/* Growth may be this share of the trial, plus what the samples' spacing can hide. */
#define ALLOWED_SHARE 0.005
#define ALLOWED_NS (10 * MS)
/* An output may hold back so much to make a large write, however slowly it arrives. */
#define BATCH_BYTES (4 * MIB)

struct backlog_trend backlog_trend_start(const struct stats *first, uint64_t start_ns,
                                         uint64_t duration_ns, uint64_t flush_ns,
                                         double frame_bytes)
{
    return (struct backlog_trend){
        .first = first,
        .start_ns = start_ns,
        .frame_bytes = frame_bytes,
        .slice_ns = MAX(duration_ns / MAX(duration_ns / SLICE_NS, LEAST_SLICES), 1),
        .allowed_ns = ALLOWED_SHARE * (double)duration_ns + (double)(ALLOWED_NS + flush_ns),
        .least_ns = INFINITY,
    };
}

/* These two give what is waiting as a share of what has arrived in the trial. */
static double output_share(const struct backlog_trend *trend, const struct sink_counts *first,
                           const struct sink_counts *now)
{
    double waiting = (double)now->queued - BATCH_BYTES / trend->frame_bytes;
    double arrived = (double)(now->sent + now->queued) - (double)(first->sent + first->queued);
    return waiting > 0 && arrived > 0 ? waiting / arrived : 0;
}

static double backlog_share(const struct backlog_trend *trend, const struct stats *stats)
{
    const struct stats *first = trend->first;
    double arrived = (double)MAX(stats->received - first->received, 1);
    /* Packets in the history are in flight, and those that it delays are queued, by design. */
    if (stats->history_wanted_ns)
        return (double)stats->buffer_used_bytes / trend->frame_bytes / arrived;
    double most = output_share(trend, &first->tail, &stats->tail);
    for (unsigned i = 0; i < stats->sink_count; i++)
        most = MAX(most, output_share(trend, &first->sinks[i].counts, &stats->sinks[i].counts));
    return (double)stats->in_flight / arrived + most;
}

void backlog_trend_add(struct backlog_trend *trend, const struct stats *stats, uint64_t now_ns)
{
    uint64_t elapsed_ns = now_ns - trend->start_ns;
    trend->least_ns = MIN(trend->least_ns, backlog_share(trend, stats) * (double)elapsed_ns);
    if (elapsed_ns < (trend->slices_ended + 1) * trend->slice_ns)
        return;
    if (++trend->slices_ended <= 2)
        trend->baseline_ns = trend->least_ns;
    trend->growth_ns = trend->least_ns - trend->baseline_ns;
    trend->least_ns = INFINITY;
}
