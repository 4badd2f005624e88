#include "datapath/gather.h"

enum progress gather_burst(struct gather *gather, struct offer_terms terms,
                           struct counters *counters, uint64_t now_ns)
{
    struct burst *burst = &gather->burst;
    enum rx_queue_state limit = RX_QUEUE_ENDED; /* of the queue that sets the horizon */
    bool has_offers = false;
    bool has_ended = true;
    burst->run_count = gather->rx_queue_count;
    burst->horizon_ns = UINT64_MAX;
    terms.most /= gather->rx_queue_count;
    for (size_t i = 0; i < gather->rx_queue_count; i++) {
        struct run *run = &burst->runs[i];
        uint64_t earliest_ns;
        run->views = burst->views + i * RUN_VIEWS;
        enum rx_queue_state state =
            rx_queue_offer(&gather->rx_queues[i], &terms, counters, run, &earliest_ns);
        const struct block_view *end = run->views + run->view_count;
        run->last_ns = run->view_count ? view_time(end - 1, end[-1].end - 1) : 0;
        if (state == RX_QUEUE_QUIET)
            earliest_ns = MAX(earliest_ns, now_ns - MIN(now_ns, gather->stall_timeout_ns));
        /* So the queue that sets the horizon gives all that it has offered. */
        earliest_ns = MAX(earliest_ns, run->last_ns);
        if (earliest_ns < burst->horizon_ns) {
            burst->horizon_ns = earliest_ns;
            limit = state;
        }
        has_offers |= run->view_count != 0;
        has_ended &= state == RX_QUEUE_ENDED;
    }
    burst_trim(burst);
    return burst->packet_count                     ? PROGRESS_MORE
           : has_ended                             ? PROGRESS_ENDED
           : has_offers && limit == RX_QUEUE_QUIET ? PROGRESS_HOLDING
                                                   : PROGRESS_IDLE;
}

void gather_release(struct gather *gather)
{
    for (unsigned i = 0; i < gather->rx_queue_count; i++)
        rx_queue_release(&gather->rx_queues[i], &gather->burst.runs[i]);
}
