#include "datapath/catchup.h"

#include "base/clock.h"

/* The delay must shrink by a second in every so many. */
#define PACE 8
#define STALL_NS (500 * MS)
/* Waiting must never cost the other destinations a packet. */
#define FILL_GROWTH 0.125
#define FILL_MOST 0.9

double catchup_fullest(const struct catchup *catchup)
{
    double most = 0;
    for (unsigned i = 0; i < catchup->feed_count; i++) {
        const struct lane *lane = catchup->feeds[i].lane;
        most = MAX(most, (double)lane_used_bytes(lane) / (double)lane->settings.size_bytes);
    }
    return most;
}

void catchup_begin(struct catchup *catchup, uint64_t now_ns)
{
    uint64_t oldest_ns = now_ns;
    for (unsigned i = 0; i < catchup->feed_count; i++) {
        const struct feed *feed = &catchup->feeds[i];
        if (feed->blocks_finished < counter_get(&feed->lane->sealed))
            oldest_ns = MIN(oldest_ns, lane_block(feed->lane, feed->blocks_finished)->first_ns);
    }
    catchup->end_ns = now_ns + PACE * (now_ns - oldest_ns + STALL_NS);
    catchup->fill_most = MIN(catchup_fullest(catchup) + FILL_GROWTH, FILL_MOST);
}

bool catchup_allows(const struct catchup *catchup, const struct packet *packet, uint64_t stalled_ns)
{
    uint64_t now_ns = clock_now();
    return now_ns < catchup->end_ns && stalled_ns < STALL_NS && !catchup->hurried &&
           now_ns + clock_wall_offset() < packet->time_ns + (catchup->end_ns - now_ns) / PACE &&
           catchup_fullest(catchup) < catchup->fill_most;
}
