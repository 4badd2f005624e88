/* Counts packets in its buffer's first word, and sends them on. */
#include <OpenNetK/Kernel.h>

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL uint32_t *total)
{
    OPEN_NET_KERNEL_BEGIN
    GPUCAP_ATOMIC_ADD(total, STEP);
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1;
    OPEN_NET_KERNEL_END
}
