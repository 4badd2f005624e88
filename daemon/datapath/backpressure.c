#include "datapath/backpressure.h"

#include "base/clock.h"

/* The delay must shrink by a second in every so many. */
#define PACE 8
#define STALL_NS (500 * MS)
/* Waiting must never cost the other sinks a packet. */
#define FILL_GROWTH 0.125
#define FILL_MOST 0.9
#define BEHIND_FILL 0.25
#define CAUGHT_UP_FILL 0.125
#define PAUSE_FILL_MOST 0.5
#define OVERLOADED_FILL 0.92 /* more than waiting can cause */
#define HELPED_FILL_MOST 0.75
#define HELPED_STALL_NS MS
#define RECORDING_FILL_MOST 0.2
#define RECORDING_DELAY_NS (25 * MS)
#define COPY_PACKET_NS 70
#define COPY_BYTES_PER_NS 2

/* The share that is in use of the fullest rx ring. */
static double fullest(const struct backpressure *backpressure)
{
    double most = 0;
    for (unsigned i = 0; i < backpressure->rx_queue_count; i++) {
        const struct rx_ring *rx_ring = backpressure->rx_queues[i].rx_ring;
        most =
            MAX(most, (double)rx_ring_used_bytes(rx_ring) / (double)rx_ring->settings.size_bytes);
    }
    return most;
}

bool backpressure_is_behind(const struct backpressure *backpressure)
{
    return fullest(backpressure) > BEHIND_FILL;
}

bool backpressure_is_losing_ground(struct backpressure *backpressure)
{
    double fill = fullest(backpressure);
    bool is_flooded = fill > (backpressure->is_flooded ? CAUGHT_UP_FILL : PAUSE_FILL_MOST);
    if (is_flooded != backpressure->is_flooded)
        backpressure->is_flooded = is_flooded;
    return is_flooded && fill > BEHIND_FILL;
}

bool backpressure_is_overloaded(const struct backpressure *backpressure)
{
    return fullest(backpressure) > OVERLOADED_FILL;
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
    backpressure->fill_most = MIN(fullest(backpressure) + FILL_GROWTH, FILL_MOST);
}

static bool is_recovering(const struct backpressure *backpressure, const struct packet *packet,
                          uint64_t now_ns)
{
    return now_ns < backpressure->end_ns && !backpressure->draining &&
           now_ns + clock_wall_offset() <
               packet->time_ns + (backpressure->end_ns - now_ns) / PACE &&
           fullest(backpressure) < backpressure->fill_most;
}

static bool only_records(const struct backpressure *backpressure)
{
    FOR_EACH_SINK (backpressure)
        if (!(*each)->serial)
            return false;
    return true;
}

static bool has_time_to_record(const struct backpressure *backpressure, const struct packet *packet,
                               uint64_t now_ns)
{
    return backpressure->has_helpers &&
           now_ns + clock_wall_offset() < packet->time_ns + RECORDING_DELAY_NS &&
           only_records(backpressure) && fullest(backpressure) < RECORDING_FILL_MOST;
}

static uint64_t time_to_copy(const struct sink_packets *packets, uint32_t first)
{
    uint64_t time_ns = 0;
    for (uint32_t i = first; i < packets->count; i++)
        time_ns += COPY_PACKET_NS + packets->packets[i].size / COPY_BYTES_PER_NS;
    return time_ns;
}

bool backpressure_wait(const struct backpressure *backpressure, struct sink *sink,
                       const struct sink_packets *packets, uint32_t first, uint64_t *until_ns)
{
    struct sink_queue *queue = &sink->queues[packets->queue];
    uint64_t now_ns = clock_now();
    queue->stalled_ns = queue->stalled_ns ? queue->stalled_ns : now_ns;
    uint64_t stalled_ns = now_ns - queue->stalled_ns;
    if (backpressure->given_up)
        return false;
    if (backpressure->is_blocking ||
        has_time_to_record(backpressure, &packets->packets[first], now_ns) ||
        (stalled_ns < STALL_NS && is_recovering(backpressure, &packets->packets[first], now_ns))) {
        clock_sleep(20 * US + clock_backoff(stalled_ns, 5 * MS));
        if (!backpressure->has_helpers)
            backpressure_push(backpressure, false);
        return true;
    }
    if (!backpressure->has_helpers || stalled_ns >= HELPED_STALL_NS)
        return false;
    if (!*until_ns)
        *until_ns =
            now_ns + (fullest(backpressure) < HELPED_FILL_MOST ? time_to_copy(packets, first) : 0);
    return now_ns < *until_ns;
}

bool backpressure_push(const struct backpressure *backpressure, bool now)
{
    bool again = false;
    FOR_EACH_SINK (backpressure)
        again |= (*each)->ops->push(*each, now);
    return again;
}

bool backpressure_is_relieved(const struct backpressure *backpressure)
{
    FOR_EACH_SINK (backpressure)
        if (sink_count(*each).queued)
            return false;
    return true;
}
