/* The time by which flows end and history ages. */
#pragma once

#include "block/burst.h"
#include "flow/file_clock.h"

/* It starts as zeros, but for the first field. */
struct flow_clock {
    bool uses_packet_time; /* no other clock counts */
    uint64_t now_ns;       /* otherwise: no packet is later than this, whatever its stamp says */
    uint64_t time_ns; /* it never goes back, and by packet time it only measures how time passes */
    struct file_clock file_clock;
    uint64_t stamp_count; /* that the file's clock has had */
    uint64_t stamps[FILE_CLOCK_STAMPS];
};

/* The time that a packet counts as having, after one that counted as `before_ns`. */
static inline uint64_t flow_clock_read(const struct flow_clock *clock, uint64_t before_ns,
                                       uint64_t time_ns)
{
    return clock->uses_packet_time ? time_ns : MAX(before_ns, MIN(time_ns, clock->now_ns));
}

/* Returns the time at a burst's first packet. By packet time, it also moves past the burst. */
uint64_t flow_clock_begin(struct flow_clock *clock, const struct burst *burst);
