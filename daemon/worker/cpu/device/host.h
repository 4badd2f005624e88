/* What the CPU back end and a compiled kernel know of each other. Both include this. */
#ifndef GPUCAP_DEVICE_HOST_H
#define GPUCAP_DEVICE_HOST_H

#include <gpucap/packet.h>

struct gpucap_call {
    OpenNet_BufferHeader *block;
    uint32_t group;
    void *const *buffers;

    /* Calls `play` for each thread of the block, on a stack of its own. `pause` gives the others
     * their turn, and returns the number of the round. */
    void (*run_together)(void (*play)(uint32_t thread));
    uint32_t (*pause)(void);
    /* Under --sanitize, before each access. */
    void (*check)(const void *place, size_t size, size_t alignment, int writes, uint32_t thread);
};

#endif
