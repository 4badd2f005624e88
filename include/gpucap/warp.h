/* Cooperation between the threads of a block, and of a warp: 32 neighbours.
 *
 * Every thread of the block must reach each of these, so they stand outside _BEGIN and _END, and
 * under no condition that differs between threads. They need aBufferHeader in scope.
 *
 * `type` is the word int, unsigned, float or double. `width` is 1, 2, 4, 8, 16 or 32, the same in
 * every thread, and parts the warp into groups that do not see each other. */
#ifndef GPUCAP_WARP_H
#define GPUCAP_WARP_H

#include <OpenNetK/Kernel.h>

#undef GPUCAP_COOPERATES
#define GPUCAP_COOPERATES 1

#define GPUCAP_WARP_LANES 32
#define GPUCAP_LANE (OPEN_NET_PACKET_INDEX % GPUCAP_WARP_LANES)
#define GPUCAP_WARP (OPEN_NET_PACKET_INDEX / GPUCAP_WARP_LANES)

/* Waits for the whole block. What any thread wrote before it, every thread sees after it. */
#define GPUCAP_BARRIER() gpucap_barrier()

/* The value of the group's thread number `lane` modulo `width`. */
#define GPUCAP_SHUFFLE(type, value, lane, width)                                                   \
    gpucap_shuffle_##type(aBufferHeader, value, lane, width)

/* That of the thread `distance` below, or above; its own if that is outside the group. `distance`
 * is under 32. */
#define GPUCAP_SHUFFLE_UP(type, value, distance, width)                                            \
    gpucap_up_##type(aBufferHeader, value, distance, width)
#define GPUCAP_SHUFFLE_DOWN(type, value, distance, width)                                          \
    gpucap_down_##type(aBufferHeader, value, distance, width)

/* A bit for each thread of the warp in which the condition holds. */
#define GPUCAP_BALLOT(condition) gpucap_ballot(aBufferHeader, (condition) != 0)

/* Over the group; and over its threads up to and including this one. Every back end adds in the
 * same order, so floats round alike. */
#define GPUCAP_SUM(type, value, width) gpucap_sum_##type(aBufferHeader, value, width)
#define GPUCAP_PREFIX_SUM(type, value, width) gpucap_prefix_sum_##type(aBufferHeader, value, width)

#define GPUCAP_BLOCK_PARAMETER GPUCAP_MAYBE_UNUSED OPEN_NET_GLOBAL OpenNet_BufferHeader *header

#ifdef __CUDACC__

GPUCAP_INLINE void gpucap_barrier(void)
{
    __syncthreads();
}

GPUCAP_INLINE uint32_t gpucap_ballot(GPUCAP_BLOCK_PARAMETER, int holds)
{
    return __ballot_sync(0xffffffffu, holds);
}

#define GPUCAP_SHUFFLER(name, type, instruction, source)                                           \
    GPUCAP_INLINE type name(GPUCAP_BLOCK_PARAMETER, type value, uint32_t by, uint32_t width)       \
    {                                                                                              \
        return instruction(0xffffffffu, value, by, (int)width);                                    \
    }

#else

#ifdef __OPENCL_VERSION__

#if GPUCAP_GROUP_THREADS < GPUCAP_BLOCK_PACKETS
#error "this device cannot run the 1,024 threads of a block together, which <gpucap/warp.h> needs"
#endif

GPUCAP_INLINE void gpucap_barrier(void)
{
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

/* Returns the row with every thread's bits, which lasts until the next call. */
GPUCAP_INLINE OPEN_NET_GLOBAL const uint64_t *gpucap_share(GPUCAP_BLOCK_PARAMETER, uint64_t bits)
{
    OPEN_NET_GLOBAL uint64_t *row = gpucap_kit(header)->lanes[0];
    gpucap_barrier();
    row[OPEN_NET_PACKET_INDEX] = bits;
    gpucap_barrier();
    return row;
}

#else

/* The threads take turns from one barrier to the next, which is a round. */
extern __thread uint32_t gpucap_round __attribute__((visibility("hidden")));
void gpucap_barrier(void) __attribute__((visibility("hidden")));

GPUCAP_INLINE const uint64_t *gpucap_share(GPUCAP_BLOCK_PARAMETER, uint64_t bits)
{
    uint64_t *row = gpucap_kit(header)->lanes[gpucap_round % 2];
    row[OPEN_NET_PACKET_INDEX] = bits;
    gpucap_barrier();
    return row;
}

#endif

GPUCAP_INLINE uint32_t gpucap_ballot(GPUCAP_BLOCK_PARAMETER, int holds)
{
    OPEN_NET_GLOBAL const uint64_t *row = gpucap_share(header, (uint64_t)holds);
    uint32_t bits = 0;
    for (uint32_t lane = 0; lane < GPUCAP_WARP_LANES; lane++)
        bits |= (uint32_t)row[GPUCAP_WARP * GPUCAP_WARP_LANES + lane] << lane;
    return bits;
}

/* `source` gives a place in the group, from this thread's `own`. */
#define GPUCAP_SHUFFLER(name, type, instruction, source)                                           \
    GPUCAP_INLINE type name(GPUCAP_BLOCK_PARAMETER, type value, uint32_t by, uint32_t width)       \
    {                                                                                              \
        union {                                                                                    \
            uint64_t bits;                                                                         \
            type value;                                                                            \
        } cell = {0};                                                                              \
        cell.value = value;                                                                        \
        OPEN_NET_GLOBAL const uint64_t *row = gpucap_share(header, cell.bits);                     \
        uint32_t own = OPEN_NET_PACKET_INDEX & (width - 1);                                        \
        cell.bits = row[OPEN_NET_PACKET_INDEX - own + (source)];                                   \
        return cell.value;                                                                         \
    }

#endif

#define GPUCAP_WARP_FUNCTIONS(type)                                                                \
    GPUCAP_SHUFFLER(gpucap_shuffle_##type, type, __shfl_sync, by &(width - 1))                     \
    GPUCAP_SHUFFLER(gpucap_up_##type, type, __shfl_up_sync, by <= own ? own - by : own)            \
    GPUCAP_SHUFFLER(gpucap_down_##type, type, __shfl_down_sync, own + by < width ? own + by : own) \
    GPUCAP_INLINE type gpucap_sum_##type(GPUCAP_BLOCK_PARAMETER, type value, uint32_t width)       \
    {                                                                                              \
        for (uint32_t by = width / 2; by; by /= 2)                                                 \
            value += gpucap_shuffle_##type(header, value, GPUCAP_LANE ^ by, width);                \
        return value;                                                                              \
    }                                                                                              \
    GPUCAP_INLINE type gpucap_prefix_sum_##type(GPUCAP_BLOCK_PARAMETER, type value,                \
                                                uint32_t width)                                    \
    {                                                                                              \
        for (uint32_t by = 1; by < width; by *= 2) {                                               \
            type below = gpucap_up_##type(header, value, by, width);                               \
            value = (GPUCAP_LANE & (width - 1)) >= by ? value + below : value;                     \
        }                                                                                          \
        return value;                                                                              \
    }

GPUCAP_WARP_FUNCTIONS(int)
GPUCAP_WARP_FUNCTIONS(unsigned)
GPUCAP_WARP_FUNCTIONS(float)
#if !defined(__OPENCL_VERSION__) || defined(cl_khr_fp64)
GPUCAP_WARP_FUNCTIONS(double)
#endif

#endif
