#include "worker/cuda/joint.h"

#include "block/layout.h"
#include "worker/cuda/device/joint.h"
#include "worker/cuda/lists.h"
#include "worker/serve.h"

static struct {
    struct joint_settings settings;
    struct joint joint;
    struct slot *slot;  /* of its first batch */
    struct batch batch; /* all of them as one, end to end in that slot's memory */
} next;

void joint_load(const struct joint_settings *settings)
{
    next.settings = *settings;
}

bool joint_is_small(const struct batch *batch)
{
    return batch->size_bytes <= JOINT_BATCH_MOST_BYTES && next.settings.device_arena;
}

bool joint_is_holding(void)
{
    return next.batch.block_count;
}

static int launch(cudaKernel_t kernel, void *met, struct error *error)
{
    TRY(cudaLaunchKernel(kernel, (dim3){next.batch.block_count, 1, 1}, (dim3){BLOCK_PACKETS, 1, 1},
                         (void *[]){&next.joint, &met}, 0, next.slot->stream));
    return 0;
}

int joint_launch(struct error *error)
{
    const struct joint_settings *settings = &next.settings;
    struct slot *slot = next.slot;
    if (!joint_is_holding())
        return 0;
    if (launch(settings->match, settings->pack ? slot->met : NULL, error) ||
        (settings->pack && (lists_launch(slot, &next.batch, slot->pristine, NULL, error) ||
                            launch(settings->pack, slot->met, error))))
        return -1;
    next.batch.block_count = next.batch.size_bytes = next.batch.packet_count = 0;
    return 0;
}

/* No condition reads the times at a block's end. */
static uint32_t bytes_to_fetch(const struct batch *batch, uint32_t block)
{
    return batch_bytes_in(batch, block) -
           batch_packets_in(batch, block) * (uint32_t)sizeof(uint64_t);
}

/* `source` is NULL if the batch needs no fetching. */
static void add_blocks(const struct batch *batch, uint8_t *pristine, const uint8_t *source)
{
    uint8_t *results = next.settings.device_results + batch->results_offset;
    const struct results_shape *shape = next.settings.shape;
    struct tally *tallies = (struct tally *)(results + results_tallies(shape, batch));
    struct batch *all = &next.batch;
    for (uint32_t i = 0; i < batch->block_count; i++, all->block_count++) {
        struct batch_block block = batch->blocks[i];
        all->blocks[all->block_count] = (struct batch_block){
            all->size_bytes + block.offset, all->packet_count + block.first_packet};
        next.joint.blocks[all->block_count] = (struct joint_block){
            .block = pristine + block.offset,
            .source = source ? source + block.offset : NULL,
            .count = (uint32_t *)(results + RESULTS_COUNTS) + i,
            .verdicts = (struct verdict *)(results + RESULTS_VERDICTS) + block.first_packet,
            .tally = shape->ip_rules ? tallies + i : NULL,
            .fetch_bytes = source ? bytes_to_fetch(batch, i) : 0,
        };
    }
    all->size_bytes += batch->size_bytes;
    all->packet_count += batch->packet_count;
}

int joint_start(struct slot *slot, const struct batch *batch, bool in_place, struct error *error)
{
    const struct joint_settings *settings = &next.settings;
    bool is_small = joint_is_small(batch);
    if ((!is_small || next.batch.block_count + batch->block_count > BATCH_MAX_BLOCKS) &&
        joint_launch(error))
        return -1;
    slot->has_joined = joint_is_holding();
    if (!slot->has_joined)
        next.slot = slot;

    uint8_t *pristine = (uint8_t *)next.slot->pristine + next.batch.size_bytes;
    if (in_place) {
        add_blocks(batch, settings->device_arena + batch->arena_offset, NULL);
    } else if (is_small) {
        add_blocks(batch, pristine, settings->device_arena + batch->arena_offset);
    } else {
        TRY(cudaMemcpyAsync(pristine, settings->arena + batch->arena_offset, batch->size_bytes,
                            cudaMemcpyHostToDevice, slot->stream));
        add_blocks(batch, pristine, NULL);
    }
    return is_small && serve_has_more() ? 0 : joint_launch(error);
}
