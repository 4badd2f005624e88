/* Kernels for UDP packets that carry their own orders. A mark's lowest byte is the verdict, and
 * each function does its own thing besides. It crashes on a packet whose mark has the bits of
 * POISON. */
#include "testing.h"

#ifndef POISON
#define POISON 0xffffffff
#endif

#define CHOOSE()                                                                                   \
    if (lPacketInfo->mSize_byte < 54)                                                              \
        return;                                                                                    \
    if ((MARK & (POISON)) == (POISON))                                                             \
        *(OPEN_NET_GLOBAL volatile uint32_t *)(unsigned long)(lPacketInfo->mSize_byte >> 30) = 1;  \
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | (MARK & 0xff)

OPEN_NET_FUNCTION_DECLARE(Select)
{
    OPEN_NET_FUNCTION_BEGIN
    CHOOSE();
    OPEN_NET_FUNCTION_END
}

OPEN_NET_FUNCTION_DECLARE(Cut)
{
    OPEN_NET_FUNCTION_BEGIN
    CHOOSE();
    lPacketInfo->mSize_byte = 54;
    OPEN_NET_FUNCTION_END
}

#ifdef STAMP
OPEN_NET_FUNCTION_DECLARE(Rewrite)
{
    OPEN_NET_FUNCTION_BEGIN
    CHOOSE();
    store32(PACKET + 50, STAMP);
    OPEN_NET_FUNCTION_END
}
#endif

/* It cuts packets only when it really runs, as a kernel may on only one back end. */
OPEN_NET_FUNCTION_DECLARE(CutUnseen)
{
    OPEN_NET_FUNCTION_BEGIN
    CHOOSE();
#ifndef GPUCAP_FINDING
    lPacketInfo->mSize_byte = 54;
#endif
    OPEN_NET_FUNCTION_END
}

OPEN_NET_FUNCTION_DECLARE(CutOnGpus)
{
    OPEN_NET_FUNCTION_BEGIN
    CHOOSE();
#ifdef _OPEN_NET_CUDA_
    lPacketInfo->mSize_byte = min(54u, lPacketInfo->mSize_byte);
#elif !defined(_OPEN_NET_CPU_)
    lPacketInfo->mSize_byte = 54;
#endif
    OPEN_NET_FUNCTION_END
}
