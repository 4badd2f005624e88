/* Atomic operations on a user buffer or a shared array. Each returns what was there before, and
 * orders no other access. <OpenNetK/Kernel.h> includes this.
 *
 * They are for a uint32_t or an int32_t, and those that end in _64 for a uint64_t. SWAP_IF stores
 * `value` only if `expected` is there. */
#ifndef GPUCAP_ATOMIC_H
#define GPUCAP_ATOMIC_H

#include <gpucap/backend.h>

#if defined(_OPEN_NET_CUDA_)

#define GPUCAP_ATOMIC_ADD(word, value) atomicAdd(word, value)
#define GPUCAP_ATOMIC_AND(word, value) atomicAnd(word, value)
#define GPUCAP_ATOMIC_OR(word, value) atomicOr(word, value)
#define GPUCAP_ATOMIC_XOR(word, value) atomicXor(word, value)
#define GPUCAP_ATOMIC_MIN(word, value) atomicMin(word, value)
#define GPUCAP_ATOMIC_MAX(word, value) atomicMax(word, value)
#define GPUCAP_ATOMIC_SWAP(word, value) atomicExch(word, value)
#define GPUCAP_ATOMIC_SWAP_IF(word, expected, value) atomicCAS(word, expected, value)

GPUCAP_INLINE unsigned long long *gpucap_wide(uint64_t *word)
{
    return (unsigned long long *)word;
}

#define GPUCAP_ATOMIC_ADD_64(word, value)                                                          \
    ((uint64_t)atomicAdd(gpucap_wide(word), (uint64_t)(value)))
#define GPUCAP_ATOMIC_SWAP_64(word, value)                                                         \
    ((uint64_t)atomicExch(gpucap_wide(word), (uint64_t)(value)))
#define GPUCAP_ATOMIC_SWAP_IF_64(word, expected, value)                                            \
    ((uint64_t)atomicCAS(gpucap_wide(word), (uint64_t)(expected), (uint64_t)(value)))

#elif defined(_OPEN_NET_OPEN_CL_)

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#define GPUCAP_ATOMIC_ADD(word, value) atomic_add(word, value)
#define GPUCAP_ATOMIC_AND(word, value) atomic_and(word, value)
#define GPUCAP_ATOMIC_OR(word, value) atomic_or(word, value)
#define GPUCAP_ATOMIC_XOR(word, value) atomic_xor(word, value)
#define GPUCAP_ATOMIC_MIN(word, value) atomic_min(word, value)
#define GPUCAP_ATOMIC_MAX(word, value) atomic_max(word, value)
#define GPUCAP_ATOMIC_SWAP(word, value) atomic_xchg(word, value)
#define GPUCAP_ATOMIC_SWAP_IF(word, expected, value) atomic_cmpxchg(word, expected, value)
#define GPUCAP_ATOMIC_ADD_64(word, value) atom_add(word, (uint64_t)(value))
#define GPUCAP_ATOMIC_SWAP_64(word, value) atom_xchg(word, (uint64_t)(value))
#define GPUCAP_ATOMIC_SWAP_IF_64(word, expected, value)                                            \
    atom_cmpxchg(word, (uint64_t)(expected), (uint64_t)(value))

#else

#define GPUCAP_ATOMIC_ADD(word, value) __atomic_fetch_add(word, value, __ATOMIC_RELAXED)
#define GPUCAP_ATOMIC_AND(word, value) __atomic_fetch_and(word, value, __ATOMIC_RELAXED)
#define GPUCAP_ATOMIC_OR(word, value) __atomic_fetch_or(word, value, __ATOMIC_RELAXED)
#define GPUCAP_ATOMIC_XOR(word, value) __atomic_fetch_xor(word, value, __ATOMIC_RELAXED)
#define GPUCAP_ATOMIC_SWAP(word, value) __atomic_exchange_n(word, value, __ATOMIC_RELAXED)
#define GPUCAP_ATOMIC_SWAP_IF(word, expected, value)                                               \
    __sync_val_compare_and_swap(word, expected, value)

#define GPUCAP_ATOMIC_BOUND(word, value, beats)                                                    \
    ({                                                                                             \
        __typeof__(&*(word)) gpucap_word = (word);                                                 \
        __typeof__(*(word) + 0) gpucap_new = (value);                                              \
        __typeof__(*(word) + 0) gpucap_old = __atomic_load_n(gpucap_word, __ATOMIC_RELAXED);       \
        while (gpucap_new beats gpucap_old &&                                                      \
               !__atomic_compare_exchange_n(gpucap_word, &gpucap_old, gpucap_new, 1,               \
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))                   \
            continue;                                                                              \
        gpucap_old;                                                                                \
    })
#define GPUCAP_ATOMIC_MIN(word, value) GPUCAP_ATOMIC_BOUND(word, value, <)
#define GPUCAP_ATOMIC_MAX(word, value) GPUCAP_ATOMIC_BOUND(word, value, >)

#define GPUCAP_ATOMIC_ADD_64 GPUCAP_ATOMIC_ADD
#define GPUCAP_ATOMIC_SWAP_64 GPUCAP_ATOMIC_SWAP
#define GPUCAP_ATOMIC_SWAP_IF_64 GPUCAP_ATOMIC_SWAP_IF

#endif

#endif
