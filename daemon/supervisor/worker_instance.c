#include "supervisor/worker_instance.h"

#include <stdlib.h>

#include "base/clock.h"
#include "block/layout.h"

/* It is touched and pinned anew at each reload. */
#define RESULTS_BUDGET_BYTES (32 * MIB)
#define FLOW_RESULTS_BUDGET_BYTES (128 * MIB)
#define SMALL_FRAME_BYTES 64

/* Enough to keep the worker busy on small frames while as much again waits for the merge, and at
 * the least, enough that the largest block fits wherever the ring stands. */
static size_t size_results(const struct worker_instance *instance, unsigned rx_ring_count,
                           size_t rx_ring_bytes)
{
    const struct capacity *capacity = &instance->capacity;
    size_t busy_bytes =
        MIN(rx_ring_bytes, (size_t)capacity->batch_bytes * MAX(capacity->depth / rx_ring_count, 4));
    size_t packet_bytes = SMALL_FRAME_BYTES + sizeof(struct gpucap_info) + sizeof(uint64_t);
    struct batch busy = {.size_bytes = (uint32_t)busy_bytes,
                         .packet_count = (uint32_t)(busy_bytes / packet_bytes)};
    struct batch largest = {
        .size_bytes = BLOCK_MAX_BYTES, .block_count = 1, .packet_count = BLOCK_PACKETS};
    const struct results_shape *shape = &worker_instance_program(instance)->shape;
    size_t budget_bytes =
        shape->flow_request.wants ? FLOW_RESULTS_BUDGET_BYTES : RESULTS_BUDGET_BYTES;
    return MAX(2 * results_size(shape, &largest),
               align_up(MIN(results_size(shape, &busy), budget_bytes / rx_ring_count), CACHE_LINE));
}

/* A kernel's own bit is narrowed too, unless any packet may complete a string of the list. */
static uint64_t bits_narrowed_by(const struct list_use *use, const struct program *program)
{
    uint64_t bits = use->rules;
    uint64_t owners = use->rules;
    if (use->list->kind == LIST_STRINGS)
        owners &= ~program->shape.flow_request.split_rules;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        const struct pass *pass = program_kernel(program, kernel);
        bits |= (owners >> pass->owner & !pass->sees_all) << pass->rule;
    }
    return bits;
}

static int send_lists(struct worker_instance *instance, struct error *error)
{
    const struct list_set *set = &instance->ruleset->lists;
    for (const struct list_use *use = set->uses; use < set->uses + set->count; use++) {
        struct request request = {.kind = REQUEST_LIST,
                                  .memory_count = 1,
                                  .list_kind = list_searched_as(use->list->kind),
                                  .list_rules = bits_narrowed_by(use, instance->ruleset->program)};
        if (worker_process_ask(&instance->process, &request,
                               (const struct shared *[]){&use->list->table}, (struct bytes){0},
                               NULL, error))
            return -1;
    }
    return 0;
}

struct worker_instance *worker_instance_new(struct ruleset *ruleset, struct worker_process *process,
                                            unsigned rx_ring_count, size_t rx_ring_bytes, bool spin,
                                            struct error *error)
{
    struct worker_instance *instance = allocate(sizeof *instance);
    instance->ruleset = ruleset;
    instance->process = worker_process_take(process);
    instance->capacity = instance->process.capacity;
    instance->channel.results_bytes = size_results(instance, rx_ring_count, rx_ring_bytes);

    struct request request = {.kind = REQUEST_LOAD, .spin = spin, .memory_count = 1};
    memcpy(request.image_bytes, ruleset->build.image_bytes, sizeof request.image_bytes);
    if (shared_create(&instance->worker_ring, "filter's results",
                      sizeof(struct worker_ring) + rx_ring_count * instance->channel.results_bytes,
                      SHARED_WRITABLE, error) ||
        send_lists(instance, error) ||
        worker_process_ask(&instance->process, &request,
                           (const struct shared *[]){&instance->worker_ring}, ruleset->build.bytes,
                           NULL, error) ||
        buffer_set_reset(&ruleset->buffers, &instance->process, error)) {
        worker_instance_free(instance);
        return NULL;
    }
    instance->channel.policy = &ruleset->policy;
    instance->channel.ring = instance->worker_ring.data;
    instance->channel.depth = MIN(instance->capacity.depth, WORKER_RING_SLOTS);
    instance->channel.batch_bytes = instance->capacity.batch_bytes;
    instance->channel.timeout_ns = ruleset->timeout_ns;
    return instance;
}

void worker_instance_free(struct worker_instance *instance)
{
    worker_process_kill(&instance->process);
    shared_release(&instance->worker_ring);
    free(instance);
}

void worker_instance_explain(struct worker_instance *instance, struct error *error)
{
    if (instance->channel.fault == FAULT_WORKER_GONE)
        worker_process_explain(&instance->process, error);
    else if (instance->channel.fault == FAULT_TIMEOUT)
        fail(error, "the filter hangs: it gave no result within its timeout of %g s",
             (double)instance->ruleset->timeout_ns / SECOND);
    else if (instance->channel.fault == FAULT_SCRIBBLE)
        fail(error, "the filter overwrote its block's header");
    else
        fail(error, "the filter damaged its own results");
    worker_process_kill(&instance->process);
}

uint64_t worker_instance_running_kernels(const struct worker_instance *instance)
{
    uint64_t kernels = 0;
    for (unsigned i = 0; i < instance->channel.suspect_count; i++) {
        const uint8_t *results =
            instance->channel.ring->results + instance->channel.suspects[i].results_offset;
        uint32_t kernel = *(const uint32_t *)(results + RESULTS_RUNNING) - 1;
        if (kernel < worker_instance_program(instance)->shape.kernel_count)
            kernels |= UINT64_C(1) << kernel;
    }
    return kernels;
}
