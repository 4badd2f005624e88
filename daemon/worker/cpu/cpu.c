/* The CPU back end: each thread takes a batch and runs every pass over one block after another,
 * while that block is in its cache. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"
#include "worker/cpu/compile.h"
#include "worker/cpu/device/host.h"
#include "worker/cpu/fibers.h"
#include "worker/cpu/flow_metadata.h"
#include "worker/cpu/sanitizer.h"
#include "worker/narrow.h"
#include "worker/serve.h"

#define MAX_THREADS 30
#define BATCH_BYTES (512 * KIB)

typedef void match_entry(const uint8_t *block, uint64_t *met, uint16_t *marks);
typedef void kernel_entry(const struct gpucap_call *call);

static struct {
    const uint8_t *arena;
    uint8_t *results;
    const struct load *load;
    const struct program *program;
    void *entries[MAX_PASSES];
    uint64_t readonly_rules;
    unsigned thread_count;
    uint8_t *scratch[MAX_THREADS]; /* where kernels get their copy of a block */
    size_t scratch_bytes;
    void *buffers[MAX_RULES][MAX_BUFFERS];
    uint64_t packets_judged; /* under --sanitize, when there is one thread */
} cpu;

/* One block on its way through the passes. */
struct work {
    unsigned slot;
    const struct batch *batch;
    uint32_t number; /* in the batch */
    const struct gpucap_header *header;
    uint8_t *scratch;
    bool scratch_is_shared; /* it holds the packets of all read-only kernels, unaltered */
    uint32_t record_counts[MAX_RULES];
    uint64_t met[BLOCK_PACKETS];
    uint16_t marks[BLOCK_PACKETS];
};

static int cpu_open(const struct shared *arena, const struct request *request,
                    struct capacity *capacity, struct error *error)
{
    (void)error;
    cpu.arena = arena->data;
    cpu.thread_count = request->one_thread ? 1 : MIN(thread_core_count(), MAX_THREADS);
    *capacity = (struct capacity){.depth = 2 * cpu.thread_count + 2, .batch_bytes = BATCH_BYTES};
    snprintf(capacity->device, sizeof capacity->device, "%u thread%s", cpu.thread_count,
             cpu.thread_count == 1 ? "" : "s");
    return 0;
}

/* From memory, since a temporary folder may forbid execution. The descriptor stays open: the
 * dynamic loader tells libraries apart by name, and a debugger opens that name itself. */
static int load_image(const struct bytes *image, void **entry, struct error *error)
{
    int fd = memfd_create("gpucap-filter", MFD_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, image->data, image->size))
        return fail_errno(error, "cannot hold the compiled filter");
    char path[64];
    if (cpu.program->debugging)
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    else
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *entry = library ? dlsym(library, "gpucap_entry") : NULL;
    return *entry ? 0 : fail(error, "cannot load the compiled filter: %s", dlerror());
}

static int map_guarded(void **place, size_t size, struct error *error)
{
    uint8_t *memory =
        mmap(NULL, size + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + GUARD_BYTES, size, PROT_READ | PROT_WRITE))
        return fail_errno(error, "cannot map memory for a kernel");
    *place = memset(memory + GUARD_BYTES, 0, size);
    return 0;
}

static int cpu_load(const struct load *load, struct engine *engine, struct error *error)
{
    const struct program *program = cpu.program = load->program;
    cpu.load = load;
    cpu.results = ((struct worker_ring *)load->worker_ring.data)->results;
    *engine = (struct engine){cpu.thread_count, 1};
    for (unsigned i = 0; i <= program->shape.kernel_count; i++)
        if (load_image(&load->images[i], &cpu.entries[i], error))
            return -1;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++)
        if (!program_kernel_rewrites(program, kernel))
            cpu.readonly_rules |= UINT64_C(1) << program_kernel(program, kernel)->rule;
    cpu.scratch_bytes = SCRATCH_KIT + program_kit_bytes(program);
    for (unsigned i = 0; program->shape.kernel_count && i < cpu.thread_count; i++)
        if (map_guarded((void **)&cpu.scratch[i], cpu.scratch_bytes, error))
            return -1;
    for (unsigned kernel = 0; kernel < program->shape.kernel_count; kernel++) {
        const struct pass *pass = program_kernel(program, kernel);
        for (unsigned i = 0; i < pass->buffer_count; i++)
            if (map_guarded(&cpu.buffers[kernel][i], pass->buffer_bytes[i], error))
                return -1;
    }
    return narrow_open(load, NARROW_ALL, cpu.thread_count, error);
}

/* Only the packets that the kernel will see are copied. Returns the header that it gets. */
static struct gpucap_header prepare_scratch(struct work *work, uint64_t rule_bit, bool rewrites)
{
    const struct gpucap_header *header = work->header;
    const struct gpucap_info *infos = block_infos(header);
    struct gpucap_info *fresh = (struct gpucap_info *)(work->scratch + SCRATCH_INFOS);
    uint64_t wanted = rewrites ? rule_bit : work->scratch_is_shared ? 0 : cpu.readonly_rules;
    work->scratch_is_shared = !rewrites;
    struct gpucap_header given = *header;
    given.info_offset = SCRATCH_INFOS;
    given.times_offset = SCRATCH_TIMES;
    given.kit_offset = SCRATCH_KIT;
    memcpy(work->scratch, &given, sizeof given);
    memcpy(work->scratch + SCRATCH_TIMES, block_times(header),
           header->packet_count * sizeof(uint64_t));
    memset(((struct gpucap_kit *)(work->scratch + SCRATCH_KIT))->emitted, 0,
           header->packet_count * sizeof(uint32_t));
    for (uint32_t i = 0; i < header->packet_count; i++) {
        fresh[i] = batch_fresh_info(infos[i], (work->met[i] & rule_bit) != 0);
        if (work->met[i] & wanted)
            memcpy(work->scratch + infos[i].offset, (const uint8_t *)header + infos[i].offset,
                   align_up(infos[i].size, PACKET_ALIGNMENT));
    }
    return given;
}

static void run_together(void (*play)(uint32_t thread))
{
    if (cpu.program->debugging)
        sanitizer_allow_cooperation();
    fibers_run(play);
}

static void call_kernel(const struct work *work, unsigned kernel, uint8_t *results)
{
    const struct pass *pass = program_kernel(cpu.program, kernel);
    if (pass->serial)
        serve_take_turn(work->slot);
    if (cpu.program->debugging)
        sanitizer_begin(&(struct inspection){work->header, work->scratch, cpu.scratch_bytes,
                                             cpu.packets_judged, pass, cpu.buffers[kernel],
                                             program_kernel_rewrites(cpu.program, kernel), false});
    volatile uint32_t *running = (uint32_t *)(results + RESULTS_RUNNING);
    *running = 1 + kernel;
    ((kernel_entry *)cpu.entries[1 + kernel])(&(struct gpucap_call){
        (OpenNet_BufferHeader *)work->scratch, pass->serial ? 0 : work->number, cpu.buffers[kernel],
        run_together, fibers_pause, sanitizer_check});
    *running = 0;
}

static void run_kernel(struct work *work, unsigned kernel, uint8_t *results)
{
    const struct gpucap_header *header = work->header;
    uint64_t rule_bit = UINT64_C(1) << program_kernel(cpu.program, kernel)->rule;
    bool rewrites = program_kernel_rewrites(cpu.program, kernel);
    struct gpucap_header given = prepare_scratch(work, rule_bit, rewrites);
    call_kernel(work, kernel, results);

    struct batch_block place = work->batch->blocks[work->number];
    struct kernel_places places = results_kernel(&cpu.program->shape, work->batch, kernel);
    ((struct kernel_report *)(results + places.reports))[work->number] =
        batch_read_report(&given, (const struct gpucap_header *)work->scratch);

    const struct gpucap_info *before = block_infos(header);
    const struct gpucap_info *after = (struct gpucap_info *)(work->scratch + SCRATCH_INFOS);
    const struct gpucap_kit *kit = (const struct gpucap_kit *)(work->scratch + SCRATCH_KIT);
    struct record_shape shape = cpu.program->shape.records[kernel];
    struct kernel_verdict *answers =
        (struct kernel_verdict *)(results + places.answers) + place.first_packet;
    for (uint32_t i = 0; i < header->packet_count; i++) {
        struct kernel_verdict answer;
        if (!(work->met[i] & rule_bit) ||
            !batch_read_answer(before[i], after[i], shape.most ? kit->emitted[i] : 0, &answer)) {
            work->met[i] &= ~rule_bit;
            continue;
        }
        batch_gather_records(kit, i, shape, &work->record_counts[kernel],
                             (uint32_t *)(results + places.records), &answer);
        answers[i] = answer;
        if (rewrites)
            memcpy(results + places.edited + place.offset + before[i].offset,
                   work->scratch + before[i].offset, answer.size);
    }
}

static int cpu_start(unsigned slot, const struct batch *batch, struct error *error)
{
    (void)error;
    uint8_t *results = cpu.results + batch->results_offset;
    bool has_lists = narrow_rules();
    struct work work;
    work.slot = slot;
    work.batch = batch;
    memset(work.record_counts, 0, sizeof work.record_counts);
    work.scratch = cpu.scratch[slot];
    for (work.number = 0; work.number < batch->block_count; work.number++) {
        const uint8_t *block = cpu.arena + batch->arena_offset + batch->blocks[work.number].offset;
        work.header = (const struct gpucap_header *)block;
        work.scratch_is_shared = false;
        memset(work.marks, 0, work.header->packet_count * sizeof *work.marks);
        ((match_entry *)cpu.entries[0])(block, work.met, work.marks);
        if (cpu.program->shape.flow_request.wants)
            cpu_describe_flows(cpu.load, batch, work.number, work.header, work.met, work.marks,
                               results);
        struct narrow_block narrowed = {slot, batch, work.number, cpu.arena, results, work.marks};
        for (uint32_t i = 0; has_lists && i < work.header->packet_count; i++)
            work.met[i] = narrow(&narrowed, i, work.met[i]);
        for (uint64_t kernels = program_kernels(cpu.program) & ~batch->skipped; kernels;)
            run_kernel(&work, take_lowest_bit(&kernels), results);
        results_pack(results, batch, work.number, work.met);
        results_tally(results, &cpu.program->shape, batch, work.number, work.marks);
        if (cpu.program->debugging)
            cpu.packets_judged += work.header->packet_count;
    }
    return 0;
}

static int cpu_move(const struct move *move, struct error *error)
{
    void *buffer = cpu.buffers[move->kernel][move->buffer];
    (void)error;
    if (move->data)
        memcpy(move->fetches ? move->data : buffer, move->fetches ? buffer : move->data,
               move->size_bytes);
    else
        memset(buffer, 0, move->size_bytes);
    return 0;
}

const struct backend_ops backend = {
    .compile = cpu_compile,
    .confinement = CONFINE_FILTER,
    .open = cpu_open,
    .load = cpu_load,
    .move = cpu_move,
    .start = cpu_start,
};
