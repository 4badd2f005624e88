/* A NIC's receive ring, without the packets: they fall due by the clock, and those that find the
 * ring full are missed. One thread uses it. */
#pragma once

#include "base/common.h"

#define PACE_GAPS 256

/* The first three fields are set, and the rest start as zeros. */
struct pace {
    double packets_per_ns;
    uint64_t ring_size;
    uint64_t start_ns;

    uint64_t taken;
    uint64_t missed;
    uint64_t missed_before; /* the oldest packet in the ring */
    unsigned first_gap;
    unsigned gap_count;
    struct pace_gap {
        uint64_t taken; /* once so many are, the ring's oldest packet follows the gap */
        uint64_t missed;
    } gaps[PACE_GAPS];
};

/* How many packets the ring holds. The caller adds those that it removes to `taken`. */
uint64_t pace_poll(struct pace *pace, uint64_t now_ns);

/* When the packet fell due that has `index` older ones in the ring. */
static inline uint64_t pace_due_ns(const struct pace *pace, unsigned index)
{
    return pace->start_ns + (uint64_t)((double)(pace->taken + pace->missed_before + index + 1) /
                                       pace->packets_per_ns);
}
