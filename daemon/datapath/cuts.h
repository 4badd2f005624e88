/* Cuts the packets of a burst that have verdicts into slices of time, with about as many in each
 * however they bunch. Every so many of a run's are milestones, and only those are merged here. */
#pragma once

#include "base/thread_pool.h"
#include "flow/burst.h"

#define MILESTONE_PACKETS 32
#define SLICE_MILESTONES 11
#define MILESTONES (BURST_PACKETS / MILESTONE_PACKETS + MAX_QUEUES)

struct cuts {
    const struct burst *burst;
    unsigned slice_count;
    uint32_t counts[MAX_QUEUES]; /* of each run's packets */
    struct milestone {
        uint64_t time_ns;
        uint32_t view;
        uint32_t verdict;
    } milestones[MILESTONES];
    /* Where each slice starts. */
    struct border {
        uint64_t time_ns;
        uint16_t passed[MAX_QUEUES]; /* milestones */
    } borders[MILESTONES / SLICE_MILESTONES + 2];
};

/* For what the runs have had taken. The thread pool may be NULL. */
void cuts_make(struct cuts *cuts, const struct burst *burst, struct thread_pool *thread_pool);

/* Any thread. Gives a cursor for each run that has packets in the slice, and returns how many. */
unsigned cuts_open(const struct cuts *cuts, unsigned slice, struct cursor cursors[]);

/* The packet that a verdict is for. */
static inline uint32_t view_verdict_index(const struct block_view *view, uint32_t verdict)
{
    uint32_t index = READ_ONCE(view->verdicts[verdict].index);
    return MIN(index, view->end - 1);
}

/* Once its verdict has moved on, in a run that has more. */
static inline void cursor_settle(struct cursor *cursor)
{
    for (; cursor->verdict == cursor->view->verdict_count; cursor->view++)
        cursor->verdict = 0;
    cursor->index = view_verdict_index(cursor->view, cursor->verdict);
    cursor->time_ns = view_time(cursor->view, cursor->index);
}
