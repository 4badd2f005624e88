/* Counts packets in its buffer's first word, and sends them on without their payloads. */
#include "testing.h"

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL uint32_t *total)
{
    OPEN_NET_KERNEL_BEGIN
    GPUCAP_ATOMIC_ADD(total, 1);
    lPacketInfo->mSize_byte = 42;
    lPacketInfo->mSendTo = KEEP;
    OPEN_NET_KERNEL_END
}
