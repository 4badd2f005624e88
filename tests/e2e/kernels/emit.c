/* Emits as many records as a packet's first word says, modulo 5. */
#include <gpucap/records.h>

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    uint32_t record[2] = {*(OPEN_NET_GLOBAL uint32_t *)(lBase + lPacketInfo->mOffset_byte), 0};
    for (; record[1] < record[0] % 5; record[1]++)
        GPUCAP_EMIT(record);
    if (OPEN_NET_PACKET_INDEX == aBufferHeader->mPacketQty - 1) {
        lEvents |= OPEN_NET_BUFFER_EVENT;
        printf("last of %u\n", aBufferHeader->mPacketQty);
    }
    OPEN_NET_KERNEL_END
}
