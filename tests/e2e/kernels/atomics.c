/* Folds each packet's first word into two buffers. */
#include <OpenNetK/Kernel.h>

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL uint32_t *words, OPEN_NET_GLOBAL uint64_t *wide)
{
    OPEN_NET_KERNEL_BEGIN
    uint32_t own = *(OPEN_NET_GLOBAL uint32_t *)(lBase + lPacketInfo->mOffset_byte);
    GPUCAP_ATOMIC_ADD(&words[0], own);
    GPUCAP_ATOMIC_AND(&words[1], own | 0xff00u);
    GPUCAP_ATOMIC_OR(&words[2], own & 0xff00u);
    GPUCAP_ATOMIC_XOR(&words[3], own);
    GPUCAP_ATOMIC_MIN(&words[4], own);
    GPUCAP_ATOMIC_MAX(&words[5], own);
    /* One thread alone finds what was there at first. */
    GPUCAP_ATOMIC_ADD(&words[8], GPUCAP_ATOMIC_SWAP(&words[6], 5u) != 5);
    GPUCAP_ATOMIC_ADD(&words[8], GPUCAP_ATOMIC_SWAP_IF(&words[7], 0u, 6u) == 0);
    GPUCAP_ATOMIC_ADD(&words[8], GPUCAP_ATOMIC_SWAP_64(&wide[1], 1ul << 40) == 0);
    GPUCAP_ATOMIC_ADD(&words[8], GPUCAP_ATOMIC_SWAP_IF_64(&wide[2], 0, 1ul << 41) == 0);
    GPUCAP_ATOMIC_ADD_64(&wide[0], own);
    words[9] = GPUCAP_BUFFER_BYTES(words) + GPUCAP_BUFFER_BYTES(wide);
    OPEN_NET_KERNEL_END
}
