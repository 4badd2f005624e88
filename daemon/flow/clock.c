#include "flow/clock.h"

/* A file has one run. */
static void move_file_clock(struct flow_clock *clock, const struct burst *burst)
{
    uint32_t skipped = burst->packet_count - MIN(burst->packet_count, FILE_CLOCK_STAMPS);
    clock->stamp_count += skipped;
    for (unsigned i = 0; i < burst->view_count; i++) {
        const struct block_view *view = burst->taken[i];
        for (uint32_t index = view->first + skipped - MIN(skipped, view->place); index < view->end;
             index++)
            clock->stamps[clock->stamp_count++ % FILE_CLOCK_STAMPS] = view_time(view, index);
    }
    struct stamp_range range = {0};
    while (range.count < MIN(clock->stamp_count, FILE_CLOCK_STAMPS))
        stamp_range_add(&range, clock->stamps[range.count]);
    file_clock_move(&clock->file_clock, range);
    clock->time_ns = clock->file_clock.elapsed_ns;
}

uint64_t flow_clock_begin(struct flow_clock *clock, const struct burst *burst)
{
    uint64_t first_ns = UINT64_MAX;
    for (const struct run *run = burst->runs; run < burst->runs + burst->run_count; run++)
        first_ns = run->view_count ? MIN(first_ns, run->views->first_ns) : first_ns;
    first_ns = flow_clock_read(clock, clock->time_ns, first_ns);
    if (!clock->uses_packet_time)
        return first_ns;
    first_ns = clock->stamp_count ? clock->time_ns : first_ns;
    move_file_clock(clock, burst);
    return MIN(first_ns, clock->time_ns);
}
