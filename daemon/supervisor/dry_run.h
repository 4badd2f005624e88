/* Has a worker instance judge a few blocks before it is offered, to see whether it survives them.
 * The verdicts are thrown away, as is what they did to its user buffers. Supervisor only. */
#pragma once

#include "supervisor/worker_instance.h"

#define SAMPLE_BYTES (16 * KIB) /* of the arena, for each input */

/* Blocks of a few ordinary packets, one for each input. */
struct sample {
    unsigned count;
    struct batch batches[MAX_PORTS];
};

void sample_make(struct sample *sample, const struct inputs *inputs, uint8_t *arena, size_t offset);

#define DRY_RUN_PASSED (-1)
#define DRY_RUN_FAILED (-2) /* with no kernel to blame */

/* Runs the expressions alone on the batches, and then with each kernel that is not set aside.
 * Returns the number of the first kernel that faults. Unless it has passed, the worker has been
 * ended and `error` has the cause. */
int dry_run(struct worker_instance *instance, const struct batch batches[], unsigned count,
            struct error *error);
