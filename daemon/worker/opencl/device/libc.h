/* Device code: stands in for the standard headers that a filter may include. OpenCL has printf, the
 * limits of int, and the maths functions without their "f". */
#ifndef GPUCAP_DEVICE_LIBC_H
#define GPUCAP_DEVICE_LIBC_H

#include <gpucap/backend.h>

#undef offsetof
#include "worker/device/limits.h"

#define ceilf ceil
#define expf exp
#define fabsf fabs
#define floorf floor
#define fmaxf fmax
#define fminf fmin
#define log2f log2
#define logf log
#define powf pow
#define roundf round
#define sqrtf sqrt

/* A pointer's address space is part of its type, so each of these comes once for each. */
#define GPUCAP_OVERLOAD GPUCAP_INLINE __attribute__((overloadable))

#define GPUCAP_COMPARING(space, other_space)                                                       \
    GPUCAP_OVERLOAD int memcmp(space const void *one, other_space const void *other, size_t size)  \
    {                                                                                              \
        int difference = 0;                                                                        \
        for (size_t i = 0; i < size && !difference; i++)                                           \
            difference =                                                                           \
                ((space const uint8_t *)one)[i] - ((other_space const uint8_t *)other)[i];         \
        return difference;                                                                         \
    }

#define GPUCAP_COPYING(space, other_space)                                                         \
    GPUCAP_OVERLOAD space void *memcpy(space void *to, other_space const void *from, size_t size)  \
    {                                                                                              \
        for (size_t i = 0; i < size; i++)                                                          \
            ((space uint8_t *)to)[i] = ((other_space const uint8_t *)from)[i];                     \
        return to;                                                                                 \
    }

#define GPUCAP_FROM_ANY(function, space)                                                           \
    function(space, __private) function(space, __global) function(space, __local)                  \
        function(space, __constant)

#define GPUCAP_READING(space)                                                                      \
    GPUCAP_FROM_ANY(GPUCAP_COMPARING, space)                                                       \
    GPUCAP_OVERLOAD size_t strlen(space const char *text)                                          \
    {                                                                                              \
        size_t count = 0;                                                                          \
        while (text[count])                                                                        \
            count++;                                                                               \
        return count;                                                                              \
    }

#define GPUCAP_WRITING(space)                                                                      \
    GPUCAP_READING(space)                                                                          \
    GPUCAP_FROM_ANY(GPUCAP_COPYING, space)                                                         \
    GPUCAP_OVERLOAD space void *memset(space void *to, int value, size_t size)                     \
    {                                                                                              \
        for (size_t i = 0; i < size; i++)                                                          \
            ((space uint8_t *)to)[i] = (uint8_t)value;                                             \
        return to;                                                                                 \
    }

/* The compiler would take functions of those names for the C library's. */
#undef memcmp
#undef memcpy
#undef memset
#undef strlen
#define memcmp gpucap_memcmp
#define memcpy gpucap_memcpy
#define memset gpucap_memset
#define strlen gpucap_strlen

GPUCAP_WRITING(__private)
GPUCAP_WRITING(__global)
GPUCAP_WRITING(__local)
GPUCAP_READING(__constant)

#endif
