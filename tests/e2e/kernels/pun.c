/* Writes a word over a half that it has just read, at a place that the compiler cannot know. */
#include "testing.h"

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL uint16_t *halves = (OPEN_NET_GLOBAL uint16_t *)(PACKET + 16);
    uint32_t before = halves[0] + halves[1];
    *(OPEN_NET_GLOBAL uint32_t *)(PACKET + 16 + (PACKET[0] & 4)) = 0x11112222 + before;
    halves[2] = halves[0];
    halves[3] = halves[1];
    lPacketInfo->mSendTo = KEEP;
    OPEN_NET_KERNEL_END
}
