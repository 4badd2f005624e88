/* Device code: the CPU's entry point for a user's kernel, which plays each thread in turn. */
#include <OpenNetK/Kernel.h>

#include "worker/cpu/device/host.h"

/* GPUs have it with no header. */
int printf(const char *format, ...);

__thread uint32_t gpucap_packet_index;
__thread uint32_t gpucap_group_id;
__thread uint32_t gpucap_round;
static __thread const struct gpucap_call *gpucap_call;

#ifdef GPUCAP_SANITIZE
#include "worker/cpu/device/sanitize.h"
#endif

void gpucap_barrier(void)
{
    uint32_t thread = gpucap_packet_index;
    gpucap_round = gpucap_call->pause();
    gpucap_packet_index = thread;
}

#define GPUCAP_BUFFER(number) (gpucap_this->buffers[number])

#define GPUCAP_ENTRY(function)                                                                     \
    static void gpucap_play(uint32_t gpucap_thread)                                                \
    {                                                                                              \
        const struct gpucap_call *gpucap_this = gpucap_call;                                       \
        gpucap_packet_index = gpucap_thread;                                                       \
        gpucap_round = 0;                                                                          \
        (function)(gpucap_this->block GPUCAP_ARGUMENTS);                                           \
    }                                                                                              \
    __attribute__((visibility("default"))) void gpucap_entry(                                      \
        const struct gpucap_call *gpucap_this)                                                     \
    {                                                                                              \
        gpucap_call = gpucap_this;                                                                 \
        OpenNet_BufferHeader *gpucap_block = gpucap_this->block;                                   \
        gpucap_group_id = gpucap_this->group;                                                      \
        if (GPUCAP_COOPERATES)                                                                     \
            gpucap_this->run_together(gpucap_play);                                                \
        for (uint32_t gpucap_next = 0; !GPUCAP_COOPERATES && gpucap_next < GPUCAP_BLOCK_PACKETS;   \
             gpucap_next++) {                                                                      \
            gpucap_packet_index = gpucap_next;                                                     \
            (function)(gpucap_block GPUCAP_ARGUMENTS);                                             \
        }                                                                                          \
    }
