/* Joint launches, against a stand-in for the driver that does on the host what the kernel would. */
#include <sys/mman.h>

#include "../check.h"
#include "base/clock.h"
#include "block/rx_ring.h"
#include "config/settings.h"
#include "worker/cuda/device/joint.h"
#include "worker/cuda/joint.h"
#include "worker/cuda/lists.h"
#include "worker/serve.h"

#define ARENA_BYTES (64 * MIB)
#define RESULTS_BYTES (2 * MIB)

static struct {
    struct doorbell doorbell;
    struct rx_ring *rx_ring;
    uint8_t *arena;
    uint8_t *device_arena; /* the same memory, at another address */
    uint8_t *results;
    struct slot slots[STREAMS];
    struct batch batches[STREAMS];
    uint32_t first_numbers[STREAMS];
    unsigned batch_count;
    uint32_t numbered;
    bool has_more;
    unsigned launches;
    unsigned copies;
    uint32_t fetched_blocks;
    cudaStream_t launched_on[STREAMS];
    cudaStream_t copied_on;
    unsigned searches;
} rig;

/* A kernel is known by its address. */
static char match_kernel, pack_kernel;

static void load(bool has_lists, uint8_t *device_arena)
{
    static const struct results_shape shape;
    joint_load(&(struct joint_settings){(cudaKernel_t)&match_kernel,
                                        has_lists ? (cudaKernel_t)&pack_kernel : NULL, rig.arena,
                                        device_arena, rig.results, &shape});
}

bool serve_has_more(void)
{
    return rig.has_more;
}

int fail_cuda(struct error *error, cudaError_t status, const char *call)
{
    return fail(error, "%s gave %d", call, status);
}

static bool is_in(const uint8_t *arena, const void *pointer)
{
    return (uintptr_t)pointer - (uintptr_t)arena < ARENA_BYTES;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    assert_int_equal(kind, cudaMemcpyHostToDevice);
    assert_true(is_in(rig.arena, src));
    memcpy(dst, src, count);
    rig.copies++;
    rig.copied_on = stream;
    return cudaSuccess;
}

static uint64_t number_of(const uint8_t *block, uint32_t index)
{
    struct gpucap_info info = block_infos((const struct gpucap_header *)block)[index];
    assert_true(is_intact(&(struct packet){block + info.offset, info.size, info.wire_length, 0}));
    return info.wire_length;
}

static uint32_t packets_in(const uint8_t *block)
{
    return ((const struct gpucap_header *)block)->packet_count;
}

/* Each whole packet gets its number for its rules. With lists, it is they that give it. */
static void judge_block(const struct joint_block *own, const uint64_t *met)
{
    for (uint32_t i = 0; i < packets_in(own->block); i++)
        own->verdicts[i] =
            (struct verdict){.rules = met ? met[i] : number_of(own->block, i), .index = i};
    *own->count = packets_in(own->block);
}

static void fetch_block(const struct joint_block *own)
{
    assert_false(is_in(rig.arena, own->block) || is_in(rig.arena, own->source));
    if (own->fetch_bytes)
        memcpy(own->block, own->source, own->fetch_bytes / 16 * (size_t)16);
    rig.fetched_blocks += own->fetch_bytes != 0;
}

int lists_launch(struct slot *slot, const struct batch *batch, void *pristine,
                 uint8_t *device_results, struct error *error)
{
    assert_null(device_results);
    (void)error;
    for (size_t block = 0; block < batch->block_count; block++) {
        const uint8_t *start = (uint8_t *)pristine + batch->blocks[block].offset;
        for (uint32_t i = 0; i < packets_in(start); i++)
            ((uint64_t *)slot->met)[block * BLOCK_PACKETS + i] = number_of(start, i);
    }
    assert_ptr_equal(slot->stream, rig.launched_on[rig.searches++]);
    return 0;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    const struct joint *joint = args[0];
    const uint64_t *met = *(void **)args[1];
    (void)sharedMem;
    assert_int_equal(blockDim.x, BLOCK_PACKETS);
    assert_in_range(gridDim.x, 1, BATCH_MAX_BLOCKS);
    if (func == &match_kernel)
        rig.launched_on[rig.launches++] = stream;
    assert_ptr_equal(stream, rig.launched_on[rig.launches - 1]);
    for (size_t i = 0; i < gridDim.x; i++) {
        if (func == &match_kernel)
            fetch_block(&joint->blocks[i]);
        if (func == &pack_kernel || !met)
            judge_block(&joint->blocks[i], met ? met + i * BLOCK_PACKETS : NULL);
    }
    return cudaSuccess;
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    rig.arena = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    rig.device_arena = mremap(rig.arena, 0, ARENA_BYTES, MREMAP_MAYMOVE);
    assert_ptr_not_equal(rig.device_arena, MAP_FAILED);
    rig.results = allocate(STREAMS * RESULTS_BYTES);
    const struct packer *const *packer = packers;
    while (!(*packer)->usable())
        packer++;
    rig.rx_ring = rx_ring_new(&(struct rx_ring_settings){rig.arena, 0, ARENA_BYTES, 0, 1, SECOND,
                                                         false, *packer, &rig.doorbell, 0});
    for (struct slot *slot = rig.slots; slot < rig.slots + STREAMS; slot++)
        *slot = (struct slot){.stream = (cudaStream_t)slot,
                              .pristine = allocate(BATCH_MAX_BYTES),
                              .met = allocate((size_t)BATCH_MAX_PACKETS * sizeof(uint64_t)),
                              .has_joined = true};
    load(false, rig.device_arena);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (unsigned i = 0; i < STREAMS; i++) {
        free(rig.slots[i].pristine);
        free(rig.slots[i].met);
    }
    rx_ring_free(rig.rx_ring);
    free(rig.results);
    munmap(rig.device_arena, ARENA_BYTES);
    munmap(rig.arena, ARENA_BYTES);
    return 0;
}

struct shape {
    uint32_t blocks;
    uint32_t packets; /* in each */
    uint32_t size;
    bool in_place;
};

static void start(struct shape shape, bool has_more)
{
    static uint8_t buffer[MAX_PACKET_BYTES];
    unsigned number = rig.batch_count++;
    struct batch *batch = &rig.batches[number];
    *batch = (struct batch){.arena_offset = rig.rx_ring->position,
                            .results_offset = number * RESULTS_BYTES};
    rig.first_numbers[number] = rig.numbered;
    while (batch->block_count < shape.blocks) {
        batch->blocks[batch->block_count++] =
            (struct batch_block){batch->size_bytes, batch->packet_count};
        for (uint32_t i = 0; i < shape.packets; i++) {
            struct packet packet = numbered(buffer, rig.numbered++, shape.size, 0);
            rx_ring_put(rig.rx_ring, &packet, 1);
        }
        rx_ring_seal(rig.rx_ring);
        batch->size_bytes = (uint32_t)(rig.rx_ring->position - batch->arena_offset);
        batch->packet_count += shape.packets;
    }
    struct error error;
    rig.has_more = has_more;
    assert_int_equal(joint_start(&rig.slots[number], batch, shape.in_place, &error), 0);
}

/* Every packet has its verdict, and each batch that joined none leads a launch on its stream. */
static void check(void)
{
    unsigned launches = 0;
    assert_false(joint_is_holding());
    for (unsigned number = 0; number < rig.batch_count; number++) {
        const struct batch *batch = &rig.batches[number];
        const uint8_t *results = rig.results + batch->results_offset;
        for (uint32_t block = 0; block < batch->block_count; block++)
            assert_int_equal(((const uint32_t *)(results + RESULTS_COUNTS))[block],
                             batch_packets_in(batch, block));
        for (uint32_t i = 0; i < batch->packet_count; i++)
            assert_int_equal(((const struct verdict *)(results + RESULTS_VERDICTS))[i].rules,
                             rig.first_numbers[number] + i);
        if (!rig.slots[number].has_joined)
            assert_ptr_equal(rig.launched_on[launches++], rig.slots[number].stream);
    }
    assert_int_equal(rig.launches, launches);
}

TEST(small_batches_that_wait_together_take_one_call)
{
    start((struct shape){1, 1024, 64, false}, true);
    start((struct shape){2, 30, 1514, true}, true);
    assert_true(joint_is_holding());
    start((struct shape){3, 1, 61, false}, false);
    check();
    assert_int_equal(rig.launches, 1);
    assert_int_equal(rig.copies, 0);
    assert_int_equal(rig.fetched_blocks, 4);
}

TEST(lists_search_all_the_batches_of_a_launch_at_once)
{
    load(true, rig.device_arena);
    start((struct shape){2, 300, 1514, false}, true);
    start((struct shape){1, 1024, 64, false}, true);
    start((struct shape){3, 7, 61, false}, false);
    start((struct shape){1, 9, 200, false}, false);
    check();
    assert_int_equal(rig.searches, 2);
    assert_int_equal(rig.copies, 0);
}

TEST(a_large_batch_goes_by_dma_and_delays_no_small_one)
{
    start((struct shape){1, 5, 64, false}, true);
    start((struct shape){16, 1024, 64, false}, true);
    check();
    assert_int_equal(rig.launches, 2);
    assert_int_equal(rig.copies, 1);
    assert_ptr_equal(rig.copied_on, rig.slots[1].stream);
}

TEST(a_large_batch_that_is_read_in_place_is_not_copied)
{
    start((struct shape){2, 1024, 1514, true}, true);
    check();
    assert_int_equal(rig.copies + rig.fetched_blocks, 0);
}

TEST(a_full_launch_goes_and_the_next_batch_leads_another)
{
    start((struct shape){BATCH_MAX_BLOCKS - 1, 2, 64, false}, true);
    start((struct shape){1, 2, 64, false}, true);
    start((struct shape){1, 2, 64, false}, false);
    check();
    assert_true(rig.slots[1].has_joined);
    assert_false(rig.slots[2].has_joined);
}

TEST(an_arena_that_the_device_cannot_read_is_always_copied)
{
    load(false, NULL);
    start((struct shape){1, 5, 64, false}, true);
    start((struct shape){1, 5, 64, false}, true);
    check();
    assert_int_equal(rig.copies, 2);
}

TEST(any_batches_get_their_own_verdicts)
{
    for (unsigned short round = 0; round < 20; round++) {
        unsigned short seed[3] = {round, 7, round};
        tear_down(NULL);
        set_up(NULL);
        for (unsigned i = 0; i < STREAMS; i++) {
            uint32_t blocks = 1 + random_below(seed, BATCH_MAX_BLOCKS >> random_below(seed, 6));
            uint32_t packets = 1 + random_below(seed, 300);
            uint32_t size = random_below(seed, 200);
            bool in_place = random_below(seed, 4) == 0;
            start((struct shape){blocks, packets, size, in_place},
                  i + 1 < STREAMS && random_below(seed, 4));
        }
        check();
    }
}

#define RIGGED(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(small_batches_that_wait_together_take_one_call),
        RIGGED(lists_search_all_the_batches_of_a_launch_at_once),
        RIGGED(a_large_batch_goes_by_dma_and_delays_no_small_one),
        RIGGED(a_large_batch_that_is_read_in_place_is_not_copied),
        RIGGED(a_full_launch_goes_and_the_next_batch_leads_another),
        RIGGED(an_arena_that_the_device_cannot_read_is_always_copied),
        RIGGED(any_batches_get_their_own_verdicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
