#include "worker/cuda/joint.h"

#include "block/layout.h"
#include "worker/cuda/device/joint.h"
#include "worker/serve.h"

static struct {
    struct joint_settings settings;
    struct joint joint;
    uint32_t block_count;
    cudaStream_t stream; /* of its first batch */
} next;

void joint_load(const struct joint_settings *settings)
{
    next.settings = *settings;
}

bool joint_is_holding(void)
{
    return next.block_count;
}

int joint_launch(struct error *error)
{
    if (!next.block_count)
        return 0;
    TRY(cudaLaunchKernel(next.settings.kernel, (dim3){next.block_count, 1, 1},
                         (dim3){BLOCK_PACKETS, 1, 1}, (void *[]){&next.joint}, 0, next.stream));
    next.block_count = 0;
    return 0;
}

/* No expression reads the times at a block's end. */
static uint32_t bytes_to_fetch(const struct batch *batch, uint32_t block)
{
    return batch_bytes_in(batch, block) -
           batch_packets_in(batch, block) * (uint32_t)sizeof(uint64_t);
}

/* `source` is NULL if the batch needs no fetching. */
static void add_blocks(const struct batch *batch, uint8_t *pristine, const uint8_t *source)
{
    uint8_t *results = next.settings.device_results + batch->results_offset;
    for (uint32_t i = 0; i < batch->block_count; i++)
        next.joint.blocks[next.block_count++] = (struct joint_block){
            .block = pristine + batch->blocks[i].offset,
            .source = source ? source + batch->blocks[i].offset : NULL,
            .count = (uint32_t *)(results + RESULTS_COUNTS) + i,
            .verdicts =
                (struct verdict *)(results + RESULTS_VERDICTS) + batch->blocks[i].first_packet,
            .fetch_bytes = source ? bytes_to_fetch(batch, i) : 0,
        };
}

int joint_start(struct slot *slot, const struct batch *batch, bool in_place, struct error *error)
{
    const struct joint_settings *settings = &next.settings;
    bool is_small = batch->size_bytes <= JOINT_BATCH_MOST_BYTES && settings->device_arena;
    if ((!is_small || next.block_count + batch->block_count > BATCH_MAX_BLOCKS) &&
        joint_launch(error))
        return -1;
    slot->has_joined = joint_is_holding();
    if (!slot->has_joined)
        next.stream = slot->stream;

    if (in_place) {
        add_blocks(batch, settings->device_arena + batch->arena_offset, NULL);
    } else if (is_small) {
        add_blocks(batch, slot->pristine, settings->device_arena + batch->arena_offset);
    } else {
        TRY(cudaMemcpyAsync(slot->pristine, settings->arena + batch->arena_offset,
                            batch->size_bytes, cudaMemcpyHostToDevice, next.stream));
        add_blocks(batch, slot->pristine, NULL);
    }
    return is_small && serve_has_more() ? 0 : joint_launch(error);
}
