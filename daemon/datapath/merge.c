#include "datapath/merge.h"

struct front {
    enum rx_queue_state state;
    uint64_t earliest_ns;
};

static void look(const struct merge *merge, unsigned rx_queue, struct outlets *outlets,
                 uint64_t now_ns, struct front *front)
{
    front->state = rx_queue_advance(&merge->rx_queues[rx_queue], outlets->counters,
                                    &outlets->event_rate, &front->earliest_ns);
    front->earliest_ns = merge_stop_waiting(merge, front->state, front->earliest_ns, now_ns);
}

static void pass_on(struct rx_queue *rx_queue, struct outlets *outlets)
{
    static const struct pick plain;
    struct origin origin = rx_queue_origin(rx_queue);
    rx_queue->unsent -=
        outlets_take(outlets, &origin, &rx_queue->kept[rx_queue->next++], &plain) != OUTCOME_OPEN;
}

/* Returns the receive queue with the oldest front, a ready one in a tie, and the next oldest time.
 */
static unsigned find_oldest(const struct front fronts[], unsigned count, uint64_t *next_ns)
{
    unsigned oldest = 0;
    *next_ns = UINT64_MAX;
    for (unsigned i = 1; i < count; i++) {
        uint64_t time_ns = fronts[i].earliest_ns;
        uint64_t oldest_ns = fronts[oldest].earliest_ns;
        *next_ns = MIN(*next_ns, MAX(time_ns, oldest_ns));
        if (time_ns < oldest_ns || (time_ns == oldest_ns && fronts[oldest].state != RX_QUEUE_READY))
            oldest = i;
    }
    return oldest;
}

static enum merge_result why_stopped(const struct front fronts[], unsigned count, unsigned oldest)
{
    unsigned in_state[RX_QUEUE_ENDED + 1] = {0};
    for (unsigned i = 0; i < count; i++)
        in_state[fronts[i].state]++;
    if (fronts[oldest].state == RX_QUEUE_READY)
        return MERGE_MORE;
    if (fronts[oldest].state == RX_QUEUE_QUIET && in_state[RX_QUEUE_READY])
        return MERGE_HOLDING;
    return in_state[RX_QUEUE_ENDED] == count ? MERGE_ENDED : MERGE_IDLE;
}

enum merge_result merge_step(struct merge *merge, struct outlets *outlets, uint64_t now_ns)
{
    struct front fronts[MAX_QUEUES];
    unsigned count = merge->rx_queue_count;
    unsigned rx_queue = 0;
    outlets->event_rate.now_ns = now_ns;
    do
        look(merge, rx_queue, outlets, now_ns, &fronts[rx_queue]);
    while (++rx_queue < count);

    uint64_t next_ns;
    unsigned oldest = find_oldest(fronts, count, &next_ns);
    for (unsigned left = MERGE_STEP_PACKETS; left && fronts[oldest].state == RX_QUEUE_READY;
         left--) {
        struct front *front = &fronts[oldest];
        merge_note_time(merge, outlets->counters, front->earliest_ns);
        pass_on(&merge->rx_queues[oldest], outlets);
        look(merge, oldest, outlets, now_ns, front);
        if (front->state != RX_QUEUE_READY || front->earliest_ns > next_ns)
            oldest = find_oldest(fronts, count, &next_ns);
    }

    outlets_flush(outlets);
    for (rx_queue = 0; rx_queue < count; rx_queue++)
        rx_queue_release(&merge->rx_queues[rx_queue]);
    return why_stopped(fronts, count, oldest);
}
