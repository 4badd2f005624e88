/* The few things that differ between back ends. <OpenNetK/Kernel.h> includes this. */
#ifndef GPUCAP_BACKEND_H
#define GPUCAP_BACKEND_H

#include <OpenNetK/Types.h>

#define GPUCAP_MAYBE_UNUSED __attribute__((unused))
#define GPUCAP_INLINE GPUCAP_MAYBE_UNUSED static inline OPEN_NET_DEVICE
/* For a large function that only reads memory. */
#define GPUCAP_OUTLINED                                                                            \
    GPUCAP_MAYBE_UNUSED __attribute__((noinline, pure, cold)) static OPEN_NET_DEVICE

#if defined(_OPEN_NET_CUDA_)

/* A filter is a device function. The back end's own entry point calls it with the block that its
 * threads are to judge, which is how one launch covers many blocks. */
#define OPEN_NET_KERNEL __device__
#define OPEN_NET_DEVICE __device__
#define OPEN_NET_GLOBAL
#define OPEN_NET_CONSTANT const
#define OPEN_NET_SHARED __shared__
#define OPEN_NET_PACKET_INDEX threadIdx.x
#define OPEN_NET_GROUP_ID blockIdx.x
#define OPEN_NET_GLOBAL_MEMORY_FENCE __threadfence();
#define GPUCAP_LOWEST_BIT(bits) ((uint32_t)__ffsll(bits) - 1)
#define GPUCAP_COUNT_BITS(bits) ((uint32_t)__popc(bits))
#define GPUCAP_UNROLL _Pragma("unroll")
#define GPUCAP_NO_UNROLL _Pragma("unroll 1")
#define GPUCAP_STATIC_ASSERT static_assert

#elif defined(_OPEN_NET_OPEN_CL_)

/* Only a true kernel may declare local arrays, so a filter is one, and each block is a launch. Its
 * offset tells which. */
#define OPEN_NET_KERNEL __kernel __attribute__((reqd_work_group_size(GPUCAP_GROUP_THREADS, 1, 1)))
#define OPEN_NET_DEVICE
#define OPEN_NET_GLOBAL __global
#define OPEN_NET_CONSTANT __constant
#define OPEN_NET_SHARED __local
#define OPEN_NET_PACKET_INDEX ((uint32_t)get_global_id(0) % 1024)
#define OPEN_NET_GROUP_ID ((uint32_t)get_global_id(0) / 1024)
#define OPEN_NET_GLOBAL_MEMORY_FENCE mem_fence(CLK_GLOBAL_MEM_FENCE);
#define GPUCAP_LOWEST_BIT(bits) (63 - (uint32_t)clz((bits) & -(bits)))
#define GPUCAP_COUNT_BITS(bits) popcount((uint32_t)(bits))
#define GPUCAP_UNROLL _Pragma("unroll")
#define GPUCAP_NO_UNROLL _Pragma("unroll 1")
#define GPUCAP_STATIC_ASSERT _Static_assert

#else

/* One CPU thread plays all the threads of a block, in turn. */
extern __thread uint32_t gpucap_packet_index __attribute__((visibility("hidden")));
extern __thread uint32_t gpucap_group_id __attribute__((visibility("hidden")));

#define OPEN_NET_KERNEL
#define OPEN_NET_DEVICE
#define OPEN_NET_GLOBAL
#define OPEN_NET_CONSTANT const
#define OPEN_NET_SHARED static __thread
#define OPEN_NET_PACKET_INDEX (gpucap_packet_index + 0)
#define OPEN_NET_GROUP_ID (gpucap_group_id + 0)
#define OPEN_NET_GLOBAL_MEMORY_FENCE __atomic_thread_fence(__ATOMIC_ACQ_REL);
#define GPUCAP_LOWEST_BIT(bits) ((uint32_t)__builtin_ctzll(bits))
#define GPUCAP_COUNT_BITS(bits) ((uint32_t)__builtin_popcount(bits))
#define GPUCAP_UNROLL _Pragma("GCC unroll 8")
#define GPUCAP_NO_UNROLL
#define GPUCAP_STATIC_ASSERT _Static_assert

#endif

#ifndef NULL
#define NULL 0
#endif

#endif
