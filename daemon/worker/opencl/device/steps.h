/* Device code: what OpenCL's own steps share. */
#include "block/undecoded.h"
#include "worker/opencl/device/shapes.h"

struct mine {
    struct batch_block block;
    __global const struct gpucap_header *header;
    __global const uint8_t *packet;
    bool present;
    struct gpucap_info info;
};

/* `place` is the packet's index in `met`, which has room for full blocks. */
GPUCAP_INLINE struct mine find_mine(__global const uint8_t *pristine, uint32_t place)
{
    struct mine mine;
    mine.block = ((__global const struct batch *)pristine)->blocks[place / GPUCAP_BLOCK_PACKETS];
    __global const uint8_t *base = pristine + PRISTINE_BLOCKS_AT + mine.block.offset;
    mine.header = (__global const struct gpucap_header *)base;
    mine.present = place % GPUCAP_BLOCK_PACKETS < mine.header->packet_count;
    mine.info =
        ((__global const struct gpucap_info
              *)(base + mine.header->info_offset))[mine.present ? place % GPUCAP_BLOCK_PACKETS : 0];
    mine.packet = base + mine.info.offset;
    return mine;
}

GPUCAP_INLINE __global uint16_t *marks_of(__global uint64_t *met)
{
    return (__global uint16_t *)((__global uint8_t *)met + MET_MARKS_AT);
}
