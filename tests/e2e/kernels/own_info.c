/* Kernels that find their PacketInfo by themselves, and send each TCP SYN or long packet. */
#include "testing.h"

OPEN_NET_DEVICE void judge(OPEN_NET_GLOBAL OpenNet_BufferHeader *header, int cuts)
{
    OPEN_NET_GLOBAL uint8_t *base = (OPEN_NET_GLOBAL uint8_t *)header;
    OPEN_NET_GLOBAL OpenNet_PacketInfo *infos =
        (OPEN_NET_GLOBAL OpenNet_PacketInfo *)(base + header->mPacketInfoOffset_byte);
    uint32_t own = OPEN_NET_PACKET_INDEX;
    if (own >= header->mPacketQty || infos[own].mSize_byte < 54)
        return;
    if (base[infos[own].mOffset_byte + 47] == 2 || infos[own].mSize_byte > 54)
        infos[own].mSendTo = KEEP;
    if (cuts)
        infos[own].mSize_byte = 54;
}

OPEN_NET_FUNCTION_DECLARE(Select)
{
    OPEN_NET_FUNCTION_BEGIN
    judge(aBufferHeader, 0);
    OPEN_NET_FUNCTION_END
}

OPEN_NET_FUNCTION_DECLARE(Cut)
{
    judge(aBufferHeader, 1);
}
