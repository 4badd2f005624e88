/* Each function sends every packet to all its destinations, but goes wrong on one whose mark is
 * POISON, or on any if ALWAYS is defined. */
#include "testing.h"

#ifdef ALWAYS
#define POISONED 1
#else
#define POISONED (lPacketInfo->mSize_byte >= 50 && MARK == POISON)
#endif

#define EVERYWHERE (OPEN_NET_PACKET_PROCESSED | 3)

/* The address is zero, which the compiler cannot know. */
#define WRITE_THROUGH_NULL()                                                                       \
    (*(OPEN_NET_GLOBAL volatile uint32_t *)(unsigned long)(lPacketInfo->mSize_byte >> 30 << 2) = 1)

OPEN_NET_FUNCTION_DECLARE(Crash)
{
    OPEN_NET_FUNCTION_BEGIN
    if (POISONED)
        WRITE_THROUGH_NULL();
    lPacketInfo->mSendTo = EVERYWHERE;
    OPEN_NET_FUNCTION_END
}

OPEN_NET_FUNCTION_DECLARE(Hang)
{
    OPEN_NET_FUNCTION_BEGIN
    if (POISONED)
        HANG();
    lPacketInfo->mSendTo = EVERYWHERE;
    OPEN_NET_FUNCTION_END
}

/* Fills the block's header with ones, and then goes where the header says, as later threads do. */
OPEN_NET_FUNCTION_DECLARE(Scribble)
{
    OPEN_NET_FUNCTION_BEGIN
    if (POISONED) {
        OPEN_NET_GLOBAL volatile uint32_t *words = (OPEN_NET_GLOBAL volatile uint32_t *)lBase;
        for (uint32_t i = 0; i < sizeof *aBufferHeader / sizeof *words; i++)
            words[i] = 0xffffffff;
        *(OPEN_NET_GLOBAL volatile uint32_t *)(lBase + words[1]) = 1;
    }
    lPacketInfo->mSendTo = EVERYWHERE;
    OPEN_NET_FUNCTION_END
}

/* Damages the header and its packet's own fields in ways that make nothing crash. */
OPEN_NET_FUNCTION_DECLARE(Smudge)
{
    OPEN_NET_FUNCTION_BEGIN
    if (POISONED) {
        aBufferHeader->mPacketQty = 0;
        aBufferHeader->mPacketSize_byte = 0xffffffff;
        aBufferHeader->mEvents = OPEN_NET_BUFFER_PROCESSED;
        for (uint32_t i = 0; i < sizeof aBufferHeader->mReserved0; i++)
            aBufferHeader->mReserved0[i] = 0xff;
        lPacketInfo->mOffset_byte = 0xfffffff0;
        lPacketInfo->mSize_byte = 0xffffffff;
    }
    lPacketInfo->mSendTo = EVERYWHERE;
    OPEN_NET_FUNCTION_END
}

#ifdef _OPEN_NET_CPU_
/* Crashes on the fifth poisoned packet that its process sees, so a fresh one gets past it. */
OPEN_NET_FUNCTION_DECLARE(Flaky)
{
    static uint32_t seen;

    OPEN_NET_FUNCTION_BEGIN
    if (POISONED && __atomic_add_fetch(&seen, 1, __ATOMIC_RELAXED) == 5)
        WRITE_THROUGH_NULL();
    lPacketInfo->mSendTo = EVERYWHERE;
    OPEN_NET_FUNCTION_END
}
#endif
