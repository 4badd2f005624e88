#include "datapath/merge.h"

struct front {
    enum feed_state state;
    uint64_t earliest_ns;
};

static void look(const struct merge *merge, unsigned feed, struct outlets *outlets, uint64_t now_ns,
                 struct front *front)
{
    front->state =
        feed_advance(&merge->feeds[feed], outlets->counters, &outlets->alarm, &front->earliest_ns);
    front->earliest_ns = merge_stop_waiting(merge, front->state, front->earliest_ns, now_ns);
}

static void pass_on(struct feed *feed, struct outlets *outlets)
{
    static const struct pick plain;
    struct origin origin = feed_origin(feed);
    feed->unsent -=
        outlets_take(outlets, &origin, &feed->kept[feed->next++], &plain) != OUTCOME_OPEN;
}

/* Returns the feed with the oldest front, a ready one in a tie, and the next oldest time. */
static unsigned find_oldest(const struct front fronts[], unsigned count, uint64_t *next_ns)
{
    unsigned oldest = 0;
    *next_ns = UINT64_MAX;
    for (unsigned i = 1; i < count; i++) {
        uint64_t time_ns = fronts[i].earliest_ns;
        uint64_t oldest_ns = fronts[oldest].earliest_ns;
        *next_ns = MIN(*next_ns, MAX(time_ns, oldest_ns));
        if (time_ns < oldest_ns || (time_ns == oldest_ns && fronts[oldest].state != FEED_READY))
            oldest = i;
    }
    return oldest;
}

static enum merge_result why_stopped(const struct front fronts[], unsigned count, unsigned oldest)
{
    unsigned in_state[FEED_ENDED + 1] = {0};
    for (unsigned i = 0; i < count; i++)
        in_state[fronts[i].state]++;
    if (fronts[oldest].state == FEED_READY)
        return MERGE_MORE;
    if (fronts[oldest].state == FEED_QUIET && in_state[FEED_READY])
        return MERGE_HOLDING;
    return in_state[FEED_ENDED] == count ? MERGE_ENDED : MERGE_IDLE;
}

enum merge_result merge_step(struct merge *merge, struct outlets *outlets, uint64_t now_ns)
{
    struct front fronts[MAX_QUEUES];
    unsigned count = merge->feed_count;
    unsigned feed = 0;
    outlets->alarm.now_ns = now_ns;
    do
        look(merge, feed, outlets, now_ns, &fronts[feed]);
    while (++feed < count);

    uint64_t next_ns;
    unsigned oldest = find_oldest(fronts, count, &next_ns);
    for (unsigned left = MERGE_STEP_PACKETS; left && fronts[oldest].state == FEED_READY; left--) {
        struct front *front = &fronts[oldest];
        merge_note_time(merge, outlets->counters, front->earliest_ns);
        pass_on(&merge->feeds[oldest], outlets);
        look(merge, oldest, outlets, now_ns, front);
        if (front->state != FEED_READY || front->earliest_ns > next_ns)
            oldest = find_oldest(fronts, count, &next_ns);
    }

    outlets_flush(outlets);
    for (feed = 0; feed < count; feed++)
        feed_release(&merge->feeds[feed]);
    return why_stopped(fronts, count, oldest);
}
