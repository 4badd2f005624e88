/* Device code: CUDA's entry point for a user's kernel. A thread block judges a block of packets. */
#include <OpenNetK/Kernel.h>

/* The `blocks` of a struct batch, under names that no filter uses. */
struct gpucap_blocks {
    struct {
        uint32_t offset;
        uint32_t first_packet;
    } block[64];
};

/* A user buffer, which becomes whatever kind of pointer the kernel's parameter is. */
struct gpucap_buffer {
    void *data;
    template <class type> __device__ operator type *() const
    {
        return (type *)data;
    }
};

struct gpucap_buffers {
    struct gpucap_buffer each[8];
};

GPUCAP_INLINE OpenNet_BufferHeader *gpucap_own_block(const struct gpucap_blocks *blocks,
                                                     uint32_t first, uint8_t *copy)
{
    return (OpenNet_BufferHeader *)(copy + blocks->block[first + blockIdx.x].offset);
}

#define GPUCAP_BUFFER(number) gpucap_given.each[number]

#define GPUCAP_ENTRY(function)                                                                     \
    extern "C" __global__ void __launch_bounds__(GPUCAP_BLOCK_PACKETS) gpucap_entry(               \
        const __grid_constant__ struct gpucap_blocks gpucap_table, uint32_t gpucap_first,          \
        uint8_t *gpucap_copy, const __grid_constant__ struct gpucap_buffers gpucap_given)          \
    {                                                                                              \
        (function)(gpucap_own_block(&gpucap_table, gpucap_first, gpucap_copy) GPUCAP_ARGUMENTS);   \
    }
