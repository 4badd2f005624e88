/* Device code: stands in for kernel.h, to learn a kernel's effects. The result is never run.
 *
 * The block, the PacketInfo and each buffer are separate objects here. Each is read before and
 * after the kernel, and a difference would leave a finding, a piece of text, in the image. The
 * optimiser removes that text only where it has proved that there can be no difference. */
#include <stdio.h>

#define GPUCAP_FINDING(name) __asm__ volatile(".ascii \"gpucap finding: " name "\"; .balign 4" :)

#define GPUCAP_DECLARE_PACKET_INFO                                                                 \
    __attribute__((cleanup(gpucap_compare_size))) struct gpucap_probed gpucap_probed;              \
    OpenNet_PacketInfo *lPacketInfo = gpucap_probe_info(&gpucap_probed)

/* The compiler takes an atomic operation or a fence to change all memory. */
#define GPUCAP_ANY_CHANGE(word, ...)                                                               \
    ({                                                                                             \
        __typeof__(&*(word)) gpucap_changed = (word);                                              \
        (void)(__VA_ARGS__);                                                                       \
        *gpucap_changed = gpucap_any_number();                                                     \
    })
#define __atomic_fetch_add GPUCAP_ANY_CHANGE
#define __atomic_fetch_and GPUCAP_ANY_CHANGE
#define __atomic_fetch_or GPUCAP_ANY_CHANGE
#define __atomic_fetch_xor GPUCAP_ANY_CHANGE
#define __atomic_exchange_n GPUCAP_ANY_CHANGE
#define __atomic_compare_exchange_n GPUCAP_ANY_CHANGE
#define __sync_val_compare_and_swap GPUCAP_ANY_CHANGE
#define __atomic_load_n(word, order) (*(word))
#define __atomic_thread_fence(order) ((void)0)

__attribute__((weak, malloc)) void *gpucap_new_object(void);
__attribute__((weak)) size_t gpucap_any_number(void);

#include <OpenNetK/Kernel.h>

/* From here on the kernel takes the branches that it would on a GPU. */
#if defined(GPUCAP_PROBE_AS_CUDA)
#undef _OPEN_NET_CPU_
#define _OPEN_NET_CUDA_ 1
#elif defined(GPUCAP_PROBE_AS_OPEN_CL)
#undef _OPEN_NET_CPU_
#define _OPEN_NET_OPEN_CL_ 1
#endif

/* The compiler takes any call to change a variable. */
__attribute__((weak, const)) uint32_t gpucap_any_index(void);
#undef OPEN_NET_PACKET_INDEX
#define OPEN_NET_PACKET_INDEX gpucap_any_index()

__thread uint32_t gpucap_packet_index;
__thread uint32_t gpucap_group_id;
__thread uint32_t gpucap_round;

void gpucap_barrier(void)
{
}

struct gpucap_probed {
    OpenNet_PacketInfo info;
    uint32_t size;
};

static inline OpenNet_PacketInfo *gpucap_probe_info(struct gpucap_probed *probed)
{
    probed->info = *(OpenNet_PacketInfo *)gpucap_new_object();
    probed->info.mSize_byte = probed->size = (uint32_t)gpucap_any_number();
    return &probed->info;
}

static inline void gpucap_compare_size(const struct gpucap_probed *probed)
{
    if (probed->info.mSize_byte != probed->size)
        GPUCAP_FINDING("cuts");
}

static inline void gpucap_probe_events(struct gpucap_event_scope *scope)
{
    if (*scope->events & ~OPEN_NET_BUFFER_PROCESSED)
        GPUCAP_FINDING("raises events");
}

/* None of these writes to a packet, which the compiler could not tell. */
#define gpucap_leave_scope gpucap_probe_events
#define gpucap_fail_assert(header, line) ({ GPUCAP_FINDING("reports"); })
#define gpucap_kit(header) ((struct gpucap_kit *)gpucap_new_object())
#define printf(...)                                                                                \
    ({                                                                                             \
        GPUCAP_FINDING("reports");                                                                 \
        (int)gpucap_any_number();                                                                  \
    })

/* A kernel may find its PacketInfo in the block by itself. A change of size there would pass for a
 * change of bytes, which `readonly` overrules. __COUNTER__ tells whether it names the way there. */
static inline const OpenNet_PacketInfo *gpucap_info_in(const OpenNet_BufferHeader *header)
{
    return (const OpenNet_PacketInfo *)((const uint8_t *)header + header->mPacketInfoOffset_byte) +
           OPEN_NET_PACKET_INDEX;
}

#define GPUCAP_DISCARD(number)
#define GPUCAP_COUNT(number) GPUCAP_DISCARD(number)
#define mPacketInfoOffset_byte GPUCAP_COUNT(__COUNTER__) mPacketInfoOffset_byte

#define GPUCAP_BUFFER(number) gpucap_buffers

#define GPUCAP_ENTRY(function)                                                                     \
    __attribute__((visibility("default"), used, flatten)) void gpucap_entry(size_t gpucap_at)      \
    {                                                                                              \
        void *gpucap_block = gpucap_new_object();                                                  \
        void *gpucap_buffers = gpucap_new_object();                                                \
        uint8_t gpucap_in_block = ((uint8_t *)gpucap_block)[gpucap_at];                            \
        uint8_t gpucap_in_buffers = ((uint8_t *)gpucap_buffers)[gpucap_at];                        \
        const OpenNet_PacketInfo *gpucap_own_info = gpucap_info_in(gpucap_block);                  \
        uint32_t gpucap_own_size = gpucap_own_info->mSize_byte;                                    \
        (function)(gpucap_block GPUCAP_ARGUMENTS);                                                 \
        if (__COUNTER__ && gpucap_own_info->mSize_byte != gpucap_own_size)                         \
            GPUCAP_FINDING("cuts");                                                                \
        if (((uint8_t *)gpucap_block)[gpucap_at] != gpucap_in_block)                               \
            GPUCAP_FINDING("rewrites");                                                            \
        if (((uint8_t *)gpucap_buffers)[gpucap_at] != gpucap_in_buffers)                           \
            GPUCAP_FINDING("writes buffers");                                                      \
    }
