/* The OpenCL back end. Each of a few threads takes a batch through a queue of its own. It uses
 * nothing beyond OpenCL 1.2. */
#include <stdlib.h>

#include "worker/narrow.h"
#include "worker/opencl/compile.h"
#include "worker/opencl/state.h"

#define CPU_SLOTS 2

static struct opencl opencl;

static int make_memory(cl_mem *memory, size_t size_bytes, struct error *error)
{
    TRY_MAKE(*memory,
             clCreateBuffer(opencl.device.context, CL_MEM_READ_WRITE, size_bytes, NULL, &status));
    return 0;
}

static int zero(cl_mem memory, size_t size_bytes, struct error *error)
{
    cl_command_queue queue = opencl.slots[0].queue;
    TRY(clEnqueueFillBuffer(queue, memory, &(uint8_t){0}, 1, 0, size_bytes, 0, NULL, NULL));
    TRY(clFinish(queue));
    return 0;
}

static int opencl_open(const struct shared *arena, const struct request *request,
                       struct capacity *capacity, struct error *error)
{
    const size_t places = (size_t)BATCH_MAX_PACKETS;
    if (device_open(request, &opencl.device, error))
        return -1;
    opencl.arena = arena->data;
    opencl.slot_count = opencl.device.is_gpu ? SLOTS_MOST : CPU_SLOTS;
    for (struct slot *slot = opencl.slots; slot < opencl.slots + opencl.slot_count; slot++) {
        TRY_MAKE(slot->queue,
                 clCreateCommandQueue(opencl.device.context, opencl.device.id, 0, &status));
        slot->host_met = allocate(places * sizeof(uint64_t));
        slot->host_marks = allocate(places * sizeof(uint16_t));
        if (make_memory(&slot->pristine, PRISTINE_BLOCKS_AT + BATCH_MAX_BYTES, error) ||
            make_memory(&slot->met, MET_MARKS_AT + places * sizeof(uint16_t), error) ||
            make_memory(&slot->found, places * sizeof(uint32_t), error) ||
            zero(slot->found, places * sizeof(uint32_t), error))
            return -1;
    }
    /* On any other device, filters may run in this process's own memory. */
    *capacity = (struct capacity){.depth = opencl.slot_count + 2,
                                  .batch_bytes = BATCH_MAX_BYTES,
                                  .reusable = opencl.device.is_gpu};
    TEXT_SET(capacity->device, opencl.device.name);
    return 0;
}

static int set_memories(cl_kernel kernel, cl_uint first, const cl_mem memories[], size_t count,
                        struct error *error)
{
    for (cl_uint i = 0; i < count; i++)
        TRY(clSetKernelArg(kernel, first + i, sizeof(cl_mem), &memories[i]));
    return 0;
}

static int make_kernel(struct slot *slot, unsigned number, struct error *error)
{
    const struct program *program = opencl.load->program;
    const struct pass *pass = &program->passes[number];
    const char *name = pass->kind == PASS_MATCH   ? "gpucap_steps"
                       : pass->kind == PASS_LISTS ? "gpucap_narrow"
                                                  : pass_function(program, pass);
    cl_kernel *kernel = &slot->kernels[number];
    TRY_MAKE(*kernel, clCreateKernel(opencl.units[number], name, &status));
    if (pass->kind == PASS_MATCH)
        return set_memories(*kernel, 1,
                            (cl_mem[]){slot->pristine, slot->met, slot->copy, slot->out}, 4, error);
    if (pass->kind == PASS_LISTS)
        return set_memories(*kernel, 0, (cl_mem[]){slot->pristine, slot->met, slot->found}, 3,
                            error);
    if (set_memories(*kernel, 0, &slot->copy, 1, error))
        return -1;
    return set_memories(*kernel, 1, opencl.buffers[number - 1], pass->buffer_count, error);
}

static int load_describer(struct slot *slot, struct error *error)
{
    const struct program *program = opencl.load->program;
    slot->flows = NULL;
    slot->describer = NULL;
    if (!program->shape.flow_request.wants)
        return 0;
    if (make_memory(&slot->flows, (size_t)BATCH_MAX_PACKETS * FLOW_RESULT_BYTES, error))
        return -1;
    TRY_MAKE(slot->describer, clCreateKernel(opencl.units[program->pass_count - 1],
                                             "gpucap_describe_flows", &status));
    TRY(clSetKernelArg(slot->describer, 3, sizeof(struct flow_request),
                       &program->shape.flow_request));
    return set_memories(slot->describer, 0, (cl_mem[]){slot->pristine, slot->met, slot->flows}, 3,
                        error);
}

static int load_regex_finder(struct slot *slot, struct error *error)
{
    const struct program *program = opencl.load->program;
    slot->entries = NULL;
    slot->regex_finder = NULL;
    if (!program->shape.regex_rules)
        return 0;
    if (make_memory(&slot->entries, (size_t)BATCH_MAX_PACKETS * sizeof(uint16_t), error))
        return -1;
    TRY_MAKE(slot->regex_finder,
             clCreateKernel(opencl.units[program->pass_count - 1], "gpucap_find_regexes", &status));
    return set_memories(slot->regex_finder, 0, (cl_mem[]){slot->pristine, slot->met, slot->entries},
                        3, error);
}

static int load_slot(struct slot *slot, struct error *error)
{
    const struct program *program = opencl.load->program;
    struct batch largest = {.size_bytes = BATCH_MAX_BYTES, .packet_count = BATCH_MAX_PACKETS};
    size_t out_bytes = 0;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        struct kernel_places places = results_kernel(&program->shape, &largest, kernel);
        out_bytes = MAX(out_bytes, places.edited + BATCH_MAX_BYTES - places.reports);
    }
    size_t copy_bytes = COPY_KIT_AT + program_kit_bytes(program);
    if (make_memory(&slot->copy, copy_bytes, error) || zero(slot->copy, copy_bytes, error) ||
        make_memory(&slot->out, OUT_HEAD_BYTES + out_bytes, error))
        return -1;
    for (unsigned number = 0; number < program->pass_count; number++)
        if (make_kernel(slot, number, error))
            return -1;
    return load_describer(slot, error) || load_regex_finder(slot, error) ? -1 : 0;
}

static int load_pass(unsigned number, struct error *error)
{
    const struct pass *pass = &opencl.load->program->passes[number];
    struct bytes image = opencl.load->images[number];
    TRY_MAKE(opencl.units[number],
             clCreateProgramWithBinary(opencl.device.context, 1, &opencl.device.id, &image.size,
                                       (const unsigned char **)&image.data, NULL, &status));
    TRY(clBuildProgram(opencl.units[number], 1, &opencl.device.id, NULL, NULL, NULL));
    for (unsigned i = 0; i < pass->buffer_count; i++)
        if (make_memory(&opencl.buffers[number - 1][i], pass->buffer_bytes[i], error))
            return -1;
    return 0;
}

static int opencl_load(const struct load *load, struct engine *engine, struct error *error)
{
    opencl.load = load;
    *engine = (struct engine){opencl.slot_count, 1};
    for (unsigned number = 0; number < load->program->pass_count; number++)
        if (load_pass(number, error))
            return -1;
    for (unsigned i = 0; i < load->list_count; i++) {
        const struct shared *table = &load->lists[i].table;
        TRY_MAKE(opencl.tables[i],
                 clCreateBuffer(opencl.device.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                table->name.size_bytes, table->data, &status));
    }
    for (unsigned i = 0; i < opencl.slot_count; i++)
        if (load_slot(&opencl.slots[i], error))
            return -1;
    return narrow_open(load, NARROW_FALLBACKS, opencl.slot_count, error);
}

static int opencl_unload(struct error *error)
{
    const struct program *program = opencl.load->program;
    narrow_close();
    for (struct slot *slot = opencl.slots; slot < opencl.slots + opencl.slot_count; slot++) {
        for (unsigned number = 0; number < program->pass_count; number++)
            TRY(clReleaseKernel(slot->kernels[number]));
        TRY(clReleaseMemObject(slot->copy));
        TRY(clReleaseMemObject(slot->out));
        if (slot->describer) {
            TRY(clReleaseKernel(slot->describer));
            TRY(clReleaseMemObject(slot->flows));
        }
        if (slot->regex_finder) {
            TRY(clReleaseKernel(slot->regex_finder));
            TRY(clReleaseMemObject(slot->entries));
        }
    }
    for (unsigned number = 0; number < program->pass_count; number++) {
        for (unsigned i = 0; i < program->passes[number].buffer_count; i++)
            TRY(clReleaseMemObject(opencl.buffers[number - 1][i]));
        TRY(clReleaseProgram(opencl.units[number]));
    }
    for (unsigned i = 0; i < opencl.load->list_count; i++)
        TRY(clReleaseMemObject(opencl.tables[i]));
    return 0;
}

static int opencl_move(const struct move *move, struct error *error)
{
    cl_mem memory = opencl.buffers[move->kernel][move->buffer];
    cl_command_queue queue = opencl.slots[0].queue;
    if (!move->data)
        return zero(memory, move->size_bytes, error);
    if (move->fetches)
        TRY(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, move->size_bytes, move->data, 0, NULL,
                                NULL));
    else
        TRY(clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, move->size_bytes, move->data, 0, NULL,
                                 NULL));
    TRY(clFinish(queue));
    return 0;
}

static int opencl_start(unsigned slot, const struct batch *batch, struct error *error)
{
    return opencl_judge(&opencl, slot, batch, error);
}

const struct backend_ops backend = {
    .compile = opencl_compile,
    .confinement = CONFINE_ANY_DRIVER,
    .open = opencl_open,
    .load = opencl_load,
    .unload = opencl_unload,
    .move = opencl_move,
    .start = opencl_start,
};
