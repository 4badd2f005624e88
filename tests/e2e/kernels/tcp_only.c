/* Sends TCP, in any tunnel, to every destination. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    struct gpucap_layers layers;
    gpucap_parse(lBase + lPacketInfo->mOffset_byte, lPacketInfo->mSize_byte, 1, &layers);
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | (layers.protocol == 6 ? 0xff : 0);
    OPEN_NET_KERNEL_END
}
