/* Lists on the GPU. Where a regex has no exact automaton, the CPU confirms its matches. */
#pragma once

#include "worker/cuda/runtime.h"

/* `library` gets the lists' pass, if the program has one. */
int lists_load(const struct load *load, cudaLibrary_t *library, struct error *error);
int lists_unload(struct error *error);

bool lists_read_only_headers(void);
bool lists_need_confirming(void);

/* Before `met` is narrowed: has the results for flows copied to their place in `results`. */
int lists_describe_flows(struct slot *slot, const struct batch *batch, void *pristine,
                         uint8_t *results, struct error *error);

/* Narrows the slot's `met`. Only regexes need the batch's results. */
int lists_launch(struct slot *slot, const struct batch *batch, void *pristine,
                 uint8_t *device_results, struct error *error);

/* Once the stream has packed the verdicts: waits for that, and narrows them in place. */
int lists_confirm(struct slot *slot, unsigned thread, const struct batch *batch,
                  const uint8_t *arena, uint8_t *results, struct error *error);

/* Sets `met` from confirmed verdicts. */
int lists_unpack(struct slot *slot, const struct batch *batch, void *counts, void *verdicts,
                 struct error *error);
