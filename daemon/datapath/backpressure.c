#include "datapath/backpressure.h"

#include "base/clock.h"

/* The delay must shrink by a second in every so many. */
#define PACE 8
#define STALL_NS (500 * MS)
/* Waiting must never cost the other sinks a packet. */
#define FILL_GROWTH 0.125
#define FILL_MOST 0.9

double backpressure_fullest(const struct backpressure *backpressure)
{
    double most = 0;
    for (unsigned i = 0; i < backpressure->rx_queue_count; i++) {
        const struct rx_ring *rx_ring = backpressure->rx_queues[i].rx_ring;
        most =
            MAX(most, (double)rx_ring_used_bytes(rx_ring) / (double)rx_ring->settings.size_bytes);
    }
    return most;
}

void backpressure_begin(struct backpressure *backpressure, uint64_t now_ns)
{
    uint64_t oldest_ns = now_ns;
    for (unsigned i = 0; i < backpressure->rx_queue_count; i++) {
        const struct rx_queue *rx_queue = &backpressure->rx_queues[i];
        if (rx_queue->blocks_finished < counter_get(&rx_queue->rx_ring->sealed))
            oldest_ns = MIN(oldest_ns,
                            rx_ring_block(rx_queue->rx_ring, rx_queue->blocks_finished)->first_ns);
    }
    backpressure->end_ns = now_ns + PACE * (now_ns - oldest_ns + STALL_NS);
    backpressure->fill_most = MIN(backpressure_fullest(backpressure) + FILL_GROWTH, FILL_MOST);
}

bool backpressure_allows(const struct backpressure *backpressure, const struct packet *packet,
                         uint64_t stalled_ns)
{
    uint64_t now_ns = clock_now();
    return now_ns < backpressure->end_ns && stalled_ns < STALL_NS && !backpressure->draining &&
           now_ns + clock_wall_offset() <
               packet->time_ns + (backpressure->end_ns - now_ns) / PACE &&
           backpressure_fullest(backpressure) < backpressure->fill_most;
}
