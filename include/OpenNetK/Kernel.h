/* What a filter is written with.
 *
 *     OPEN_NET_KERNEL_DECLARE
 *     {
 *         OPEN_NET_KERNEL_BEGIN
 *         lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1;
 *         OPEN_NET_KERNEL_END
 *     }
 */
#ifndef GPUCAP_OPEN_NET_KERNEL_H
#define GPUCAP_OPEN_NET_KERNEL_H

#include <OpenNetK/Types.h>
#include <gpucap/atomic.h>
#include <gpucap/backend.h>
#include <gpucap/packet.h>

/* <gpucap/warp.h> raises this. */
#define GPUCAP_COOPERATES 0

/* The size of the rule's buffer of that name. */
#define GPUCAP_BUFFER_BYTES(name) GPUCAP_BUFFER_BYTES_##name

#define OPEN_NET_PACKET_QTY GPUCAP_BLOCK_PACKETS
#define OPEN_NET_ADAPTER_NO gpucap_port((OPEN_NET_GLOBAL const unsigned char *)aBufferHeader)

#define OPEN_NET_FUNCTION_DECLARE(F)                                                               \
    OPEN_NET_KERNEL void F(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader)

#ifndef GPUCAP_DECLARE_PACKET_INFO
#define GPUCAP_DECLARE_PACKET_INFO                                                                 \
    GPUCAP_MAYBE_UNUSED OPEN_NET_GLOBAL OpenNet_PacketInfo *lPacketInfo =                          \
        (OPEN_NET_GLOBAL OpenNet_PacketInfo *)(lBase + aBufferHeader->mPacketInfoOffset_byte) +    \
        OPEN_NET_PACKET_INDEX
#endif

/* Each thread has its own lEvents. It joins the block's when it goes out of scope, so an event
 * survives an early return. */
#define OPEN_NET_FUNCTION_BEGIN                                                                    \
    GPUCAP_MAYBE_UNUSED OPEN_NET_GLOBAL unsigned char *lBase =                                     \
        (OPEN_NET_GLOBAL unsigned char *)aBufferHeader;                                            \
    GPUCAP_DECLARE_PACKET_INFO;                                                                    \
    GPUCAP_DECLARE_EVENTS;                                                                         \
    if (OPEN_NET_PACKET_INDEX < aBufferHeader->mPacketQty && lPacketInfo->mSendTo == 0 &&          \
        !(aBufferHeader->mEvents & OPEN_NET_BUFFER_PROCESSED)) {

#define OPEN_NET_FUNCTION_END }

#define OPEN_NET_KERNEL_DECLARE OPEN_NET_FUNCTION_DECLARE(Filter)
#define OPEN_NET_KERNEL_BEGIN OPEN_NET_FUNCTION_BEGIN
#define OPEN_NET_KERNEL_END OPEN_NET_FUNCTION_END

/* It bypasses lEvents, which the filter may overwrite afterwards. */
#define OPEN_NET_ASSERT(C)                                                                         \
    {                                                                                              \
        if (!(C))                                                                                  \
            gpucap_fail_assert(aBufferHeader, __LINE__);                                           \
    }

/* PROCESSED is left out: the back end sets it once every thread has finished. */
GPUCAP_INLINE void gpucap_raise(OPEN_NET_GLOBAL OpenNet_BufferHeader *header, uint32_t events)
{
    if (events & ~OPEN_NET_BUFFER_PROCESSED)
        GPUCAP_ATOMIC_OR(&header->mEvents, events & ~OPEN_NET_BUFFER_PROCESSED);
}

GPUCAP_INLINE void gpucap_fail_assert(OPEN_NET_GLOBAL OpenNet_BufferHeader *header, uint32_t line)
{
    gpucap_raise(header, OPEN_NET_BUFFER_ASSERT_FAILURE);
    GPUCAP_ATOMIC_MAX(&((OPEN_NET_GLOBAL struct gpucap_header *)header)->assert_line, line);
}

#ifdef _OPEN_NET_OPEN_CL_

/* OpenCL C cannot run code at the end of a scope, so the back end gathers these afterwards. */
#define lEvents (*gpucap_own_events)
#define GPUCAP_DECLARE_EVENTS                                                                      \
    GPUCAP_MAYBE_UNUSED __global uint32_t *gpucap_own_events =                                     \
        gpucap_kit(aBufferHeader)->events + OPEN_NET_PACKET_INDEX

#else

#define GPUCAP_DECLARE_EVENTS                                                                      \
    unsigned int lEvents = 0;                                                                      \
    GPUCAP_MAYBE_UNUSED GPUCAP_EVENT_SCOPE gpucap_scope = {aBufferHeader, &lEvents}

struct gpucap_event_scope {
    OPEN_NET_GLOBAL OpenNet_BufferHeader *header;
    const unsigned int *events;
#ifdef __cplusplus
    OPEN_NET_DEVICE ~gpucap_event_scope()
    {
        gpucap_raise(header, *events);
    }
#endif
};

#ifdef __cplusplus
#define GPUCAP_EVENT_SCOPE gpucap_event_scope
#else
#define GPUCAP_EVENT_SCOPE __attribute__((cleanup(gpucap_leave_scope))) struct gpucap_event_scope

GPUCAP_INLINE void gpucap_leave_scope(struct gpucap_event_scope *scope)
{
    gpucap_raise(scope->header, *scope->events);
}
#endif

#endif

#endif
