/* Device code: stands in for the standard headers that a filter may include. NVRTC has none, but
 * knows size_t, printf, memcpy, memset, abs and the maths functions by itself. */
#ifndef GPUCAP_DEVICE_LIBC_H
#define GPUCAP_DEVICE_LIBC_H

#include <gpucap/backend.h>

#include "worker/device/limits.h"

typedef long intptr_t;
typedef unsigned long uintptr_t;

#define CHAR_BIT 8
#define INT_MAX INT32_MAX
#define INT_MIN INT32_MIN
#define UINT_MAX UINT32_MAX

GPUCAP_INLINE int memcmp(const void *one, const void *other, size_t size)
{
    int difference = 0;
    for (size_t i = 0; i < size && !difference; i++)
        difference = ((const uint8_t *)one)[i] - ((const uint8_t *)other)[i];
    return difference;
}

GPUCAP_INLINE size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

#endif
