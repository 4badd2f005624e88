/* Device code: what CUDA's own steps share.
 *
 * `pristine` is the batch as it arrived, and `met` holds each packet's rules between steps, with
 * room for a full block's after each block's start. The packets' marks follow it, laid out so too.
 */
#ifndef GPUCAP_DEVICE_STEPS_H
#define GPUCAP_DEVICE_STEPS_H

#include "block/batch.h"
#include "block/undecoded.h"
#include "worker/cuda/device/shapes.h"

#define BATCH const __grid_constant__ struct batch batch
#define ALL_LANES 0xffffffffu

/* A thread's own packet. */
struct mine {
    struct batch_block block;
    bool present;
    uint32_t info_at; /* from the start of the batch */
    uint32_t link_number;
    uint32_t link_type;
    struct gpucap_info info;
};

GPUCAP_INLINE struct mine find_in_block(const uint8_t *pristine, struct batch_block block,
                                        uint32_t index)
{
    struct mine mine = {block};
    const struct gpucap_header *header =
        (const struct gpucap_header *)(pristine + mine.block.offset);
    mine.present = index < header->packet_count;
    mine.info_at = mine.block.offset + header->info_offset + index * sizeof mine.info;
    mine.link_number = header->link_number;
    mine.link_type = header->link_type;
    if (mine.present) {
        uint4 words = *(const uint4 *)(pristine + mine.info_at);
        mine.info = {words.x, words.y, words.z, words.w};
    }
    return mine;
}

/* `place` is the packet's index in `met`. */
GPUCAP_INLINE struct mine find_mine(const struct batch *batch, const uint8_t *pristine,
                                    uint32_t place)
{
    return find_in_block(pristine, batch->blocks[place / GPUCAP_BLOCK_PACKETS],
                         place % GPUCAP_BLOCK_PACKETS);
}

GPUCAP_INLINE const uint8_t *packet_of(struct mine mine, const uint8_t *pristine)
{
    return (const uint8_t *)__builtin_assume_aligned(
        pristine + mine.block.offset + mine.info.offset, 16);
}

GPUCAP_INLINE uint32_t thread_number(void)
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* With a thread for each packet. */
GPUCAP_INLINE uint16_t *own_mark(uint64_t *met)
{
    return (uint16_t *)(met + BATCH_MAX_PACKETS) + thread_number();
}

#endif
