/* The CUDA back end. One thread keeps a batch in flight on each of several streams, so that one
 * batch's DMA overlaps another's kernels. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "block/layout.h"
#include "worker/cuda/compile.h"
#include "worker/cuda/joint.h"
#include "worker/cuda/lists.h"
#include "worker/serve.h"

/* Above this many bytes a packet, fetching headers from host memory beats copying everything. */
#define IN_PLACE_PACKET_BYTES 256
#define COPY_KITS_AT (BATCH_MAX_BYTES + KERNEL_SLACK_BYTES + CACHE_LINE)

enum step {
    STEP_JOINT_MATCH,
    STEP_JOINT_PACK,
    STEP_MATCH,
    STEP_PACK,
    STEP_PREPARE,
    STEP_COLLECT,
    STEP_COUNT,
};

static struct {
    const uint8_t *arena;
    void *device_arena; /* the same memory as the device sees it; NULL if it cannot be pinned */
    uint8_t *results;
    uint8_t *device_results;
    const struct program *program;
    bool has_lists;
    cudaLibrary_t libraries[MAX_PASSES];
    cudaKernel_t steps[STEP_COUNT];
    cudaKernel_t kernels[MAX_RULES];
    void *buffers[MAX_RULES][MAX_BUFFERS];
    size_t kit_bytes;      /* that the slots' copies have for each block */
    cudaEvent_t turn_over; /* the latest serial kernel has finished */
    struct slot slots[STREAMS];
} cuda;

/* On a freshly booted host the driver makes its device nodes when it is first used, which a
 * confined process cannot do. */
static void cuda_prepare(void)
{
    if (access("/proc/driver/nvidia", F_OK) || access("/dev/nvidia-uvm", F_OK) == 0)
        return;
    pid_t child = fork();
    if (child == 0)
        _exit(cudaGetDeviceCount(&(int){0}) != cudaSuccess);
    if (child > 0)
        waitpid(child, NULL, 0);
}

static void pin_arena(const struct shared *arena)
{
    cudaError_t status = cudaHostRegister(arena->data, arena->name.size_bytes,
                                          cudaHostRegisterMapped | cudaHostRegisterReadOnly);
    if (status == cudaSuccess)
        status = cudaHostGetDevicePointer(&cuda.device_arena, arena->data, 0);
    if (status == cudaSuccess)
        return;
    cudaGetLastError();
    log_warning("cannot pin the buffer read-only (%s); the driver will stage each copy, "
                "which is slower",
                cudaGetErrorString(status));
}

/* Under MPS a second process gets in all the same, so the mode alone is no cause to refuse. */
static int open_device(bool *is_exclusive, struct error *error)
{
    int mode = cudaComputeModeDefault;
    TRY(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, 0));
    *is_exclusive = mode == cudaComputeModeExclusiveProcess;
    cudaError_t opened = cudaSetDevice(0);
    if (opened != cudaSuccess && *is_exclusive)
        return fail(error,
                    "the GPU is in exclusive-process mode, and another process has it (%s); run "
                    "nvidia-smi -c DEFAULT",
                    cudaGetErrorString(opened));
    TRY(opened);
    return 0;
}

static int cuda_open(const struct shared *arena, const struct request *request,
                     struct capacity *capacity, struct error *error)
{
    (void)request;
    int driver = 0;
    bool is_exclusive = false;
    struct cudaDeviceProp device;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return fail(error, "no NVIDIA driver is installed");
    if (open_device(&is_exclusive, error))
        return -1;
    TRY(cudaGetDeviceProperties(&device, 0));
    cuda.arena = arena->data;
    pin_arena(arena);
    for (struct slot *slot = cuda.slots; slot < cuda.slots + STREAMS; slot++) {
        TRY(cudaStreamCreateWithFlags(&slot->stream, cudaStreamNonBlocking));
        TRY(cudaMalloc(&slot->pristine, BATCH_MAX_BYTES));
        TRY(cudaMalloc(&slot->met,
                       (size_t)BATCH_MAX_PACKETS * (sizeof(uint64_t) + sizeof(uint16_t))));
        TRY(cudaMalloc(&slot->payloads, (size_t)BATCH_MAX_PACKETS * sizeof(uint2)));
        TRY(cudaMalloc(&slot->flows, (size_t)BATCH_MAX_PACKETS * FLOW_RESULT_BYTES));
        TRY(cudaEventCreateWithFlags(&slot->reached,
                                     cudaEventBlockingSync | cudaEventDisableTiming));
    }
    TRY(cudaEventCreateWithFlags(&cuda.turn_over, cudaEventDisableTiming));
    *capacity = (struct capacity){.depth = STREAMS,
                                  .reusable = true,
                                  .is_exclusive = is_exclusive,
                                  .batch_bytes = BATCH_MAX_BYTES,
                                  .architecture = (uint32_t)(device.major * 10 + device.minor)};
    snprintf(capacity->device, sizeof capacity->device, "%.100s", device.name);
    return 0;
}

static int make_kernel_memory(const struct program *program, struct error *error)
{
    size_t kit_bytes = program->shape.kernel_count ? program_kit_bytes(program) : 0;
    for (struct slot *slot = cuda.slots; slot < cuda.slots + STREAMS && kit_bytes > cuda.kit_bytes;
         slot++) {
        TRY(cudaFree(slot->copy));
        TRY(cudaMalloc(&slot->copy, COPY_KITS_AT + BATCH_MAX_BLOCKS * kit_bytes));
    }
    cuda.kit_bytes = MAX(cuda.kit_bytes, kit_bytes);
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        const struct pass *pass = program_kernel(program, kernel);
        for (unsigned i = 0; i < pass->buffer_count; i++)
            TRY(cudaMalloc(&cuda.buffers[kernel][i], pass->buffer_bytes[i]));
    }
    return 0;
}

static int cuda_load(const struct load *load, struct engine *engine, struct error *error)
{
    static const char *const entry[] = {"gpucap_entry"};
    static const char *const steps[STEP_COUNT] = {
        [STEP_JOINT_MATCH] = "gpucap_joint_match", [STEP_JOINT_PACK] = "gpucap_joint_pack",
        [STEP_MATCH] = "gpucap_match_batch",       [STEP_PACK] = "gpucap_pack",
        [STEP_PREPARE] = "gpucap_prepare",         [STEP_COLLECT] = "gpucap_collect",
    };
    const struct program *program = cuda.program = load->program;
    const struct shared *worker_ring = &load->worker_ring;
    if (load_kernels(load->images[0], &cuda.libraries[0], steps, STEP_COUNT, cuda.steps, error) ||
        lists_load(load, &cuda.libraries[program->pass_count - 1], error) ||
        make_kernel_memory(program, error))
        return -1;
    cuda.has_lists = program->passes[program->pass_count - 1].kind == PASS_LISTS;
    /* Where the CPU has a part in each batch, each stream gets a thread to do it. */
    *engine = lists_need_confirming() ? (struct engine){STREAMS, 1} : (struct engine){1, STREAMS};
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++)
        if (load_kernels(load->images[1 + kernel], &cuda.libraries[1 + kernel], entry, 1,
                         &cuda.kernels[kernel], error))
            return -1;

    cuda.results = ((struct worker_ring *)worker_ring->data)->results;
    size_t size = worker_ring->name.size_bytes - offsetof(struct worker_ring, results);
    TRY(cudaHostRegister(cuda.results, size, cudaHostRegisterMapped));
    TRY(cudaHostGetDevicePointer((void **)&cuda.device_results, cuda.results, 0));
    joint_load(&(struct joint_settings){
        cuda.steps[STEP_JOINT_MATCH], cuda.has_lists ? cuda.steps[STEP_JOINT_PACK] : NULL,
        cuda.arena, cuda.device_arena, cuda.device_results, &program->shape});
    return 0;
}

static int cuda_unload(struct error *error)
{
    TRY(cudaHostUnregister(cuda.results));
    for (unsigned pass = 0; pass < cuda.program->pass_count; pass++) {
        for (unsigned i = 0; i < cuda.program->passes[pass].buffer_count; i++)
            TRY(cudaFree(cuda.buffers[pass - 1][i]));
        TRY(cudaLibraryUnload(cuda.libraries[pass]));
    }
    return lists_unload(error);
}

static int cuda_move(const struct move *move, struct error *error)
{
    void *buffer = cuda.buffers[move->kernel][move->buffer];
    if (!move->data)
        TRY(cudaMemset(buffer, 0, move->size_bytes));
    else if (move->fetches)
        TRY(cudaMemcpy(move->data, buffer, move->size_bytes, cudaMemcpyDeviceToHost));
    else
        TRY(cudaMemcpy(buffer, move->data, move->size_bytes, cudaMemcpyHostToDevice));
    TRY(cudaDeviceSynchronize());
    return 0;
}

/* Arguments are given by address. */
#define LAUNCH_WITH(kernel, blocks, ...)                                                           \
    TRY(cudaLaunchKernel(kernel, (dim3){blocks, 1, 1}, (dim3){BLOCK_PACKETS, 1, 1},                \
                         (void *[]){__VA_ARGS__}, 0, slot->stream))
#define LAUNCH(kernel, ...) LAUNCH_WITH(kernel, batch->block_count, (void *)batch, __VA_ARGS__)

static_assert(sizeof(((struct batch *)0)->blocks) == 64 * 8 && MAX_BUFFERS == 8,
              "device/kernel.h repeats the layout");

static int launch_entry(struct slot *slot, const struct batch *batch, unsigned kernel,
                        struct error *error)
{
    bool is_serial = program_kernel(cuda.program, kernel)->serial;
    uint32_t step = is_serial ? 1 : batch->block_count;
    for (uint32_t first = 0; first < batch->block_count; first += step)
        LAUNCH_WITH(cuda.kernels[kernel], step, (void *)batch->blocks, &first, &slot->copy,
                    cuda.buffers[kernel]);
    if (is_serial)
        TRY(cudaEventRecord(cuda.turn_over, slot->stream));
    return 0;
}

/* `copy_is_shared` says that the copy has the batch's bytes, and only read-only kernels have run.
 */
static int launch_kernel(struct slot *slot, const struct batch *batch, unsigned kernel,
                         bool *copy_is_shared, struct error *error)
{
    const struct program *program = cuda.program;
    bool rewrites = program_kernel_rewrites(program, kernel);
    uint64_t rule_bit = UINT64_C(1) << program_kernel(program, kernel)->rule;
    struct kernel_places places = results_kernel(&program->shape, batch, kernel);
    uint8_t *results = cuda.device_results + batch->results_offset;
    void *running = results + RESULTS_RUNNING;
    void *reports = results + places.reports;
    void *answers = results + places.answers;
    void *records = results + places.records;
    uint32_t kits[] = {COPY_KITS_AT, (uint32_t)cuda.kit_bytes};
    void *edited = rewrites ? results + places.edited : NULL;

    if (rewrites || !*copy_is_shared)
        TRY(cudaMemcpyAsync(slot->copy, slot->pristine, batch->size_bytes, cudaMemcpyDeviceToDevice,
                            slot->stream));
    *copy_is_shared = !rewrites;
    if (program_kernel(program, kernel)->serial) {
        serve_take_turn((unsigned)(slot - cuda.slots));
        TRY(cudaStreamWaitEvent(slot->stream, cuda.turn_over, 0));
    }
    LAUNCH(cuda.steps[STEP_PREPARE], &slot->pristine, &slot->copy, &slot->met, &rule_bit, &running,
           kits, &kernel);
    if (launch_entry(slot, batch, kernel, error))
        return -1;
    LAUNCH(cuda.steps[STEP_COLLECT], &slot->pristine, &slot->copy, &slot->met, &rule_bit, &running,
           kits, (void *)&program->shape.records[kernel], &records, &reports, &answers, &edited);
    return 0;
}

static bool reads_in_place(const struct batch *batch, uint64_t kernels)
{
    uint32_t reads = cuda.program->shape.flow_request.wants ? 2 : 1;
    bool reads_little = !kernels && lists_read_only_headers() &&
                        batch->size_bytes / batch->packet_count > reads * IN_PLACE_PACKET_BYTES;
    return reads_little && cuda.device_arena;
}

static bool is_joint(const struct batch *batch, uint64_t kernels, bool in_place)
{
    if (kernels || cuda.program->shape.flow_request.wants || cuda.program->shape.regex_rules)
        return false;
    return !cuda.has_lists || (joint_is_small(batch) && !in_place);
}

static int cuda_start(unsigned slot_number, const struct batch *batch, struct error *error)
{
    struct slot *slot = &cuda.slots[slot_number];
    uint64_t kernels = program_kernels(cuda.program) & ~batch->skipped;
    void *counts = cuda.device_results + batch->results_offset + RESULTS_COUNTS;
    void *verdicts = cuda.device_results + batch->results_offset + RESULTS_VERDICTS;
    const struct results_shape *shape = &cuda.program->shape;
    void *tallies = shape->ip_rules ? cuda.device_results + batch->results_offset +
                                          results_tallies(shape, batch)
                                    : NULL;
    bool in_place = reads_in_place(batch, kernels);
    if (is_joint(batch, kernels, in_place))
        return joint_start(slot, batch, in_place, error);
    if (joint_launch(error))
        return -1;

    void *pristine = slot->pristine;
    slot->has_joined = false;
    if (in_place)
        pristine = (uint8_t *)cuda.device_arena + batch->arena_offset;
    else
        TRY(cudaMemcpyAsync(pristine, cuda.arena + batch->arena_offset, batch->size_bytes,
                            cudaMemcpyHostToDevice, slot->stream));
    LAUNCH(cuda.steps[STEP_MATCH], &pristine, &slot->met);
    if (lists_describe_flows(slot, batch, pristine, cuda.results + batch->results_offset, error) ||
        lists_launch(slot, batch, pristine, cuda.device_results + batch->results_offset, error))
        return -1;
    if (lists_need_confirming()) {
        LAUNCH(cuda.steps[STEP_PACK], &slot->met, &counts, &verdicts, &tallies);
        if (lists_confirm(slot, slot_number, batch, cuda.arena,
                          cuda.results + batch->results_offset, error))
            return -1;
        if (!kernels)
            return 0;
        if (lists_unpack(slot, batch, counts, verdicts, error))
            return -1;
    }
    for (bool copy_is_shared = false; kernels;)
        if (launch_kernel(slot, batch, take_lowest_bit(&kernels), &copy_is_shared, error))
            return -1;
    LAUNCH(cuda.steps[STEP_PACK], &slot->met, &counts, &verdicts, &tallies);
    return 0;
}

static int cuda_finished(unsigned slot, struct error *error)
{
    if (joint_is_holding())
        return 0;
    /* The batch that it joined is older, and so has finished. */
    if (cuda.slots[slot].has_joined)
        return 1;
    cudaError_t status = cudaStreamQuery(cuda.slots[slot].stream);
    /* Only this is sure to bring out what a kernel has printed. */
    if (status == cudaSuccess && cuda.program->shape.kernel_count)
        status = cudaStreamSynchronize(cuda.slots[slot].stream);
    if (status == cudaSuccess || status == cudaErrorNotReady)
        return status == cudaSuccess;
    return fail(error, "GPU error: %s", cudaGetErrorString(status));
}

const struct backend_ops backend = {
    .compile = cuda_compile,
    .confinement = CONFINE_DRIVER,
    .prepare = cuda_prepare,
    .open = cuda_open,
    .load = cuda_load,
    .unload = cuda_unload,
    .move = cuda_move,
    .start = cuda_start,
    .finished = cuda_finished,
};
