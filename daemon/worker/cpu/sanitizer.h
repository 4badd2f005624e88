/* --sanitize: judges each access that a kernel is about to make, and reports a bad one once for
 * each place in the source. It runs inside gpucap, on one thread. */
#pragma once

#include "worker/cpu/scratch.h"

/* The block that the kernel is about to be given. */
struct inspection {
    const struct gpucap_header *original;
    const uint8_t *scratch;
    size_t scratch_bytes;
    uint64_t packets_before;
    const struct pass *pass;
    void *const *buffers;
    bool rewrites;
    bool cooperates;
};

void sanitizer_begin(const struct inspection *block);

/* Threads that cooperate may work on each other's packets. */
void sanitizer_allow_cooperation(void);

/* See struct gpucap_call. */
void sanitizer_check(const void *place, size_t size, size_t alignment, int writes, uint32_t thread);

/* Any thread. The bad accesses so far. */
uint64_t sanitizer_count(void);
