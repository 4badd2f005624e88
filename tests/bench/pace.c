#include "pace.h"

/* With no room for another, the latest gap grows, which can only overstate a packet's wait. */
static void note_gap(struct pace *pace)
{
    pace->gap_count += pace->gap_count < PACE_GAPS;
    pace->gaps[(pace->first_gap + pace->gap_count - 1) % PACE_GAPS] =
        (struct pace_gap){pace->taken + pace->ring_size, pace->missed};
}

uint64_t pace_poll(struct pace *pace, uint64_t now_ns)
{
    while (pace->gap_count && pace->gaps[pace->first_gap].taken <= pace->taken) {
        pace->missed_before = pace->gaps[pace->first_gap].missed;
        pace->first_gap = (pace->first_gap + 1) % PACE_GAPS;
        pace->gap_count--;
    }
    uint64_t due = (uint64_t)((double)(now_ns - pace->start_ns) * pace->packets_per_ns);
    uint64_t waiting = due - pace->taken - pace->missed;
    if (waiting <= pace->ring_size)
        return waiting;
    pace->missed += waiting - pace->ring_size;
    note_gap(pace);
    return pace->ring_size;
}
