/* Puts the packets that have verdicts, of several runs, in time order. Each run keeps its own
 * order, whatever its times.
 *
 * So that several threads can do it, the work is split into slices of time, with about as many
 * packets in each however they bunch. Every so many of a run's packets are samples, and only the
 * samples are merged to find where the slices start. */
#pragma once

#include "base/thread_pool.h"
#include "block/burst.h"

#define SAMPLE_PACKETS 32
#define SLICE_SAMPLES 11 /* so a slice seldom needs more than one batch for a sink */
#define MERGE_SAMPLES (BURST_PACKETS / SAMPLE_PACKETS + MAX_QUEUES)
#define MERGE_SLICES_MOST (MERGE_SAMPLES / SLICE_SAMPLES + 1)

/* A place in a run. */
struct merge_cursor {
    const struct block_view *view;
    uint32_t verdict;
    uint32_t left;
    uint64_t time_ns;
};

struct merge {
    const struct run *runs;
    unsigned run_count;
    unsigned slice_count;
    uint32_t counts[MAX_QUEUES]; /* of each run's verdicts */
    uint32_t first_samples[MAX_QUEUES];
    struct merge_cursor samples[MERGE_SAMPLES];
    /* Where each slice starts. */
    struct merge_border {
        uint64_t time_ns;
        uint16_t passed[MAX_QUEUES]; /* samples */
    } borders[MERGE_SLICES_MOST + 1];
};

/* Makes from 1 to `most_slices`, and small ones only to reach `wanted_slices`. The runs are
 * trimmed, and the thread pool may be NULL. */
void merge_split(struct merge *merge, const struct run runs[], unsigned run_count,
                 unsigned wanted_slices, unsigned most_slices, struct thread_pool *thread_pool);

struct merge_reader {
    bool prefetches_infos;
    unsigned count;
    struct merge_cursor cursors[MAX_QUEUES];
};

/* Verdicts that follow each other in one view. */
struct stretch {
    const struct block_view *view;
    uint32_t first;
    uint32_t end;
};

/* Any thread, with the reader's first field set. Returns how many packets earlier slices have. */
uint32_t merge_open(const struct merge *merge, unsigned slice, struct merge_reader *reader);

/* Returns false at the slice's end. */
bool merge_next(struct merge_reader *reader, struct stretch *stretch);
