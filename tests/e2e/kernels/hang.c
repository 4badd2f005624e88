/* Keeps every packet, but hangs on one that has a mark. */
#include "testing.h"

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    if (MARK != 0)
        HANG();
    lPacketInfo->mSendTo = KEEP;
    OPEN_NET_KERNEL_END
}
