#include "datapath/generation.h"

#include <stdlib.h>

#include "base/clock.h"
#include "block/layout.h"

/* It is touched and pinned anew at each reload. */
#define RESULTS_BUDGET_BYTES (32 * MIB)
#define FLOW_RESULTS_BUDGET_BYTES (128 * MIB)
#define SMALL_FRAME_BYTES 64

/* Enough to keep the worker busy on small frames while as much again waits for the merge, and at
 * the least, enough that the largest block fits wherever the ring stands. */
static size_t size_results(const struct generation *generation, unsigned lane_count,
                           size_t lane_bytes)
{
    const struct capacity *capacity = &generation->capacity;
    size_t busy_bytes =
        MIN(lane_bytes, (size_t)capacity->batch_bytes * MAX(capacity->depth / lane_count, 4));
    size_t packet_bytes = SMALL_FRAME_BYTES + sizeof(struct gpucap_info) + sizeof(uint64_t);
    struct batch busy = {.size_bytes = (uint32_t)busy_bytes,
                         .packet_count = (uint32_t)(busy_bytes / packet_bytes)};
    struct batch largest = {.size_bytes = BLOCK_MAX_BYTES, .packet_count = BLOCK_PACKETS};
    const struct results_shape *shape = &generation_program(generation)->shape;
    size_t budget_bytes = shape->marking.wants ? FLOW_RESULTS_BUDGET_BYTES : RESULTS_BUDGET_BYTES;
    return MAX(2 * results_size(shape, &largest),
               align_up(MIN(results_size(shape, &busy), budget_bytes / lane_count), CACHE_LINE));
}

static int send_lists(struct generation *generation, struct error *error)
{
    const struct list_set *set = &generation->ruleset->lists;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        struct request request = {.kind = REQUEST_LIST,
                                  .memory_count = 1,
                                  .list_kind = use->list->kind,
                                  .list_rules = use->rules};
        if (worker_process_ask(&generation->process, &request,
                               (const struct shared *[]){&use->list->table}, (struct bytes){0},
                               NULL, error))
            return -1;
    }
    return 0;
}

struct generation *generation_new(struct ruleset *ruleset, struct worker_process *process,
                                  unsigned lane_count, size_t lane_bytes, bool spin,
                                  struct error *error)
{
    struct generation *generation = allocate(sizeof *generation);
    generation->ruleset = ruleset;
    generation->process = worker_process_take(process);
    generation->capacity = generation->process.capacity;
    generation->results_bytes = size_results(generation, lane_count, lane_bytes);

    struct request request = {.kind = REQUEST_LOAD, .spin = spin, .memory_count = 1};
    memcpy(request.image_bytes, ruleset->build.image_bytes, sizeof request.image_bytes);
    if (shared_create(&generation->exchange, "filter's results",
                      sizeof(struct exchange) + lane_count * generation->results_bytes,
                      SHARED_WRITABLE, error) ||
        send_lists(generation, error) ||
        worker_process_ask(&generation->process, &request,
                           (const struct shared *[]){&generation->exchange}, ruleset->build.bytes,
                           NULL, error) ||
        buffer_set_reset(&ruleset->buffers, &generation->process, error)) {
        generation_free(generation);
        return NULL;
    }
    return generation;
}

void generation_free(struct generation *generation)
{
    worker_process_kill(&generation->process);
    shared_release(&generation->exchange);
    free(generation);
}

void generation_explain(struct generation *generation, struct error *error)
{
    if (generation->fault == FAULT_WORKER_GONE)
        worker_process_explain(&generation->process, error);
    else if (generation->fault == FAULT_TIMEOUT)
        fail(error, "the filter hangs: it gave no result within its timeout of %g s",
             (double)generation->ruleset->timeout_ns / SECOND);
    else if (generation->fault == FAULT_SCRIBBLE)
        fail(error, "the filter overwrote its block's header");
    else
        fail(error, "the filter damaged its own results");
    worker_process_kill(&generation->process);
}

uint64_t generation_running_kernels(const struct generation *generation)
{
    uint64_t kernels = 0;
    for (unsigned i = 0; i < generation->suspect_count; i++) {
        const uint8_t *results =
            generation_exchange(generation)->results + generation->suspects[i].results_offset;
        uint32_t kernel = *(const uint32_t *)(results + RESULTS_RUNNING) - 1;
        if (kernel < generation_program(generation)->shape.kernel_count)
            kernels |= UINT64_C(1) << kernel;
    }
    return kernels;
}
