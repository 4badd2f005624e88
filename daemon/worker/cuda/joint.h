/* Judges batches by expressions, and by lists that need no more than the GPU. Each call to the
 * driver takes microseconds, so small batches that wait together get one joint launch of each step,
 * the first of which also fetches them. For one thread only. */
#pragma once

#include "worker/cuda/runtime.h"

/* Above this size a DMA is worth its call. One slot has room for such a batch from every stream. */
#define JOINT_BATCH_MOST_BYTES (BATCH_MAX_BYTES / STREAMS)

struct joint_settings {
    cudaKernel_t match;
    cudaKernel_t pack; /* NULL unless there are lists; `match` then packs the verdicts itself */
    const uint8_t *arena;
    uint8_t *device_arena; /* or NULL */
    uint8_t *device_results;
    const struct results_shape *shape;
};

void joint_load(const struct joint_settings *settings);

bool joint_is_small(const struct batch *batch);

/* The batch may be held back for the next, if serve_has_more. It sets the slot's `has_joined`. With
 * lists, the batch must be small and not `in_place`. */
int joint_start(struct slot *slot, const struct batch *batch, bool in_place, struct error *error);

bool joint_is_holding(void);

/* Launches what is held back, if anything is. */
int joint_launch(struct error *error);
