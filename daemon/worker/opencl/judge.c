/* Takes one batch through the passes on an OpenCL queue. */
#include "worker/narrow.h"
#include "worker/opencl/state.h"
#include "worker/serve.h"

static_assert(sizeof(struct batch) <= PRISTINE_BLOCKS_AT, "room");
static_assert(LIST_ADDRESSES == 0 && LIST_DOMAINS == 1 && LIST_STRINGS == 2, "device/lists.h");

#define SET(kernel, number, value) TRY(clSetKernelArg(kernel, number, sizeof(value), &(value)))

struct work {
    struct opencl *opencl;
    struct slot *slot;
    unsigned slot_number;
    const struct program *program;
    const struct batch *batch;
    uint8_t *results;
};

static int launch(const struct slot *slot, cl_kernel kernel, size_t threads, struct error *error)
{
    TRY(clEnqueueNDRangeKernel(slot->queue, kernel, 1, NULL, &threads, NULL, 0, NULL, NULL));
    return 0;
}

static int launch_step(const struct slot *slot, struct step_order order, size_t threads,
                       struct error *error)
{
    SET(slot->kernels[0], 0, order);
    return launch(slot, slot->kernels[0], threads, error);
}

static int fetch(const struct slot *slot, cl_mem memory, size_t at, size_t size, void *to,
                 struct error *error)
{
    if (size)
        TRY(clEnqueueReadBuffer(slot->queue, memory, CL_TRUE, at, size, to, 0, NULL, NULL));
    return 0;
}

static uint32_t lanes_for(const struct work *work, enum list_kind kind)
{
    return list_reads_payloads(kind) && work->opencl->device.is_gpu ? PAYLOAD_LANES : 1;
}

static int search_list(const struct work *work, const struct loaded_list *list, cl_mem table,
                       struct error *error)
{
    cl_kernel kernel = work->slot->kernels[work->program->pass_count - 1];
    size_t places = work->batch->block_count * BLOCK_PACKETS;
    uint32_t kind = list->kind;
    uint32_t lanes[] = {lanes_for(work, kind), 0};
    SET(kernel, 3, table);
    SET(kernel, 4, list->rules);
    SET(kernel, 5, kind);
    for (size_t step = 0; step < COUNT_OF(lanes); step++) {
        SET(kernel, 6, lanes[step]);
        if (launch(work->slot, kernel, places * MAX(lanes[step], 1), error))
            return -1;
    }
    return 0;
}

static int search_regexes(const struct work *work, const struct loaded_list *list, cl_mem table,
                          struct error *error)
{
    const struct slot *slot = work->slot;
    size_t lanes = lanes_for(work, LIST_REGEXES);
    size_t threads = lanes * work->batch->block_count * BLOCK_PACKETS;
    SET(slot->regex_finder, 3, table);
    SET(slot->regex_finder, 4, list->rules);
    TRY(clEnqueueNDRangeKernel(slot->queue, slot->regex_finder, 1, NULL, &threads, &lanes, 0, NULL,
                               NULL));
    return fetch(slot, slot->entries, 0, work->batch->packet_count * sizeof(uint16_t),
                 work->results + results_entries(&work->program->shape, work->batch, list->rules),
                 error);
}

static int search_lists(const struct work *work, struct error *error)
{
    const struct load *load = work->opencl->load;
    for (unsigned i = 0; i < load->list_count; i++)
        if ((load->lists[i].kind == LIST_REGEXES ? search_regexes : search_list)(
                work, &load->lists[i], work->opencl->tables[i], error))
            return -1;
    return 0;
}

static int launch_describer(const struct work *work, cl_mem table, struct error *error)
{
    SET(work->slot->describer, 7, table);
    return launch(work->slot, work->slot->describer, work->batch->block_count * BLOCK_PACKETS,
                  error);
}

static int describe_flows(const struct work *work, struct error *error)
{
    const struct load *load = work->opencl->load;
    struct flow_places places = results_flows(&work->program->shape, work->batch);
    uint32_t signatures_at = (uint32_t)(places.signatures - places.metadata);
    uint32_t flow_hashes_at = (uint32_t)(places.flow_hashes - places.metadata);
    uint32_t name_hashes_at = (uint32_t)(places.name_hashes - places.metadata);
    uint32_t expressed_at = (uint32_t)(places.expressed - places.metadata);
    if (!work->slot->describer)
        return 0;
    SET(work->slot->describer, 4, flow_hashes_at);
    SET(work->slot->describer, 5, name_hashes_at);
    SET(work->slot->describer, 6, expressed_at);
    SET(work->slot->describer, 8, signatures_at);
    if (launch_describer(work, NULL, error))
        return -1;
    for (unsigned i = 0; i < load->list_count; i++)
        if (load_splits_strings(load, &load->lists[i]) &&
            launch_describer(work, work->opencl->tables[i], error))
            return -1;
    return fetch(work->slot, work->slot->flows, 0, places.end - places.metadata,
                 work->results + places.metadata, error);
}

static size_t met_bytes(const struct batch *batch)
{
    return batch->block_count * BLOCK_PACKETS * sizeof(uint64_t);
}

/* For the regexes that the device cannot decide. */
static void confirm(const struct work *work)
{
    const struct batch *batch = work->batch;
    for (uint32_t block = 0; block < batch->block_count && narrow_rules(); block++) {
        struct narrow_block narrowed = {work->slot_number,   batch,         block,
                                        work->opencl->arena, work->results, NULL};
        uint64_t *met = work->slot->host_met + block * BLOCK_PACKETS;
        for (uint32_t i = 0; i < batch_packets_in(batch, block); i++)
            met[i] = narrow(&narrowed, i, met[i]);
    }
}

static int tally_marks(const struct work *work, struct error *error)
{
    const struct slot *slot = work->slot;
    const struct results_shape *shape = &work->program->shape;
    size_t size = shape->ip_rules ? work->batch->block_count * BLOCK_PACKETS * sizeof(uint16_t) : 0;
    if (fetch(slot, slot->met, MET_MARKS_AT, size, slot->host_marks, error))
        return -1;
    for (uint32_t block = 0; block < work->batch->block_count; block++)
        results_tally(work->results, shape, work->batch, block,
                      slot->host_marks + block * BLOCK_PACKETS);
    return 0;
}

static int launch_blocks(const struct work *work, unsigned kernel, struct step_order order,
                         struct error *error)
{
    const struct slot *slot = work->slot;
    bool is_serial = program_kernel(work->program, kernel)->serial;
    if (is_serial)
        serve_take_turn(work->slot_number);
    *(volatile uint32_t *)(work->results + RESULTS_RUNNING) = 1 + kernel;
    TRY(clEnqueueFillBuffer(slot->queue, slot->out, &(uint32_t){0}, sizeof(uint32_t), 0,
                            sizeof(uint32_t), 0, NULL, NULL));
    for (order.block = 0; order.block < work->batch->block_count; order.block++) {
        order.kind = STEP_PREPARE;
        if (launch_step(slot, order, COPY_LANES * BLOCK_PACKETS, error))
            return -1;
        TRY(clEnqueueNDRangeKernel(slot->queue, slot->kernels[1 + kernel], 1,
                                   &(size_t){is_serial ? 0 : order.block * BLOCK_PACKETS},
                                   &(size_t){BLOCK_PACKETS}, &work->opencl->device.group_threads, 0,
                                   NULL, NULL));
        order.kind = STEP_COLLECT;
        if (launch_step(slot, order, COPY_LANES * BLOCK_PACKETS, error))
            return -1;
    }
    TRY(clFinish(slot->queue));
    *(volatile uint32_t *)(work->results + RESULTS_RUNNING) = 0;
    return 0;
}

static int run_kernel(const struct work *work, unsigned kernel, struct error *error)
{
    const struct slot *slot = work->slot;
    struct kernel_places places = results_kernel(&work->program->shape, work->batch, kernel);
    size_t shift = places.reports - OUT_HEAD_BYTES;
    bool rewrites = program_kernel_rewrites(work->program, kernel);
    struct step_order order = {
        .rule_bit = UINT64_C(1) << program_kernel(work->program, kernel)->rule,
        .kit_at = COPY_KIT_AT,
        .reports_at = (uint32_t)(places.reports - shift),
        .answers_at = (uint32_t)(places.answers - shift),
        .records_at = (uint32_t)(places.records - shift),
        .edited_at = rewrites ? (uint32_t)(places.edited - shift) : 0,
        .records = work->program->shape.records[kernel],
    };
    uint32_t count = 0;
    if (launch_blocks(work, kernel, order, error) ||
        fetch(slot, slot->out, order.reports_at, places.records - places.reports,
              work->results + places.reports, error) ||
        fetch(slot, slot->out, order.edited_at, rewrites ? work->batch->size_bytes : 0,
              work->results + places.edited, error) ||
        fetch(slot, slot->out, 0, order.records.most ? sizeof count : 0, &count, error))
        return -1;
    return fetch(slot, slot->out, order.records_at,
                 MIN((size_t)count * order.records.size_bytes, places.edited - places.records),
                 work->results + places.records, error);
}

int opencl_judge(struct opencl *opencl, unsigned slot_number, const struct batch *batch,
                 struct error *error)
{
    struct slot *slot = &opencl->slots[slot_number];
    struct work work = {opencl,
                        slot,
                        slot_number,
                        opencl->load->program,
                        batch,
                        ((struct worker_ring *)opencl->load->worker_ring.data)->results +
                            batch->results_offset};
    uint64_t kernels = program_kernels(work.program) & ~batch->skipped;
    TRY(clEnqueueWriteBuffer(slot->queue, slot->pristine, CL_FALSE, 0, sizeof *batch, batch, 0,
                             NULL, NULL));
    TRY(clEnqueueWriteBuffer(slot->queue, slot->pristine, CL_FALSE, PRISTINE_BLOCKS_AT,
                             batch->size_bytes, opencl->arena + batch->arena_offset, 0, NULL,
                             NULL));
    if (launch_step(slot, (struct step_order){.kind = STEP_MATCH},
                    batch->block_count * BLOCK_PACKETS, error) ||
        describe_flows(&work, error) || search_lists(&work, error) || tally_marks(&work, error) ||
        fetch(slot, slot->met, 0, met_bytes(batch), slot->host_met, error))
        return -1;
    confirm(&work);
    if (kernels && narrow_rules())
        TRY(clEnqueueWriteBuffer(slot->queue, slot->met, CL_TRUE, 0, met_bytes(batch),
                                 slot->host_met, 0, NULL, NULL));
    while (kernels)
        if (run_kernel(&work, take_lowest_bit(&kernels), error) ||
            (!kernels && fetch(slot, slot->met, 0, met_bytes(batch), slot->host_met, error)))
            return -1;
    for (uint32_t block = 0; block < batch->block_count; block++)
        results_pack(work.results, batch, block, slot->host_met + block * BLOCK_PACKETS);
    return 0;
}
