/* Looks a packet's first bytes up, and puts what it finds after them. */
#include <OpenNetK/Kernel.h>
#include <gpucap/table.h>

OPEN_NET_CONSTANT uint16_t PLAIN[] = {7, 17, 27, 37};
OPEN_NET_CONSTANT struct gpucap_pair PAIRS[] = {{1, 2}, {11, 12}, {21, 22}, {31, 32}};
OPEN_NET_CONSTANT struct gpucap_quad QUADS[] = {
    {3, 4, 5, 6}, {13, 14, 15, 16}, {23, 24, 25, 26}, {33, 34, 35, 36}};

#define LOOK_UP(count)                                                                             \
    GPUCAP_LOOKUP_PAIRS(count, PAIRS, packet, found[0], found[1]);                                 \
    GPUCAP_LOOKUP_QUADS(count, QUADS, packet, found[2], found[3], found[4], found[5]);             \
    GPUCAP_LOOKUP_MANY(count, PLAIN, packet, found[6]);                                            \
    for (int i = 0; i < 7 * (count); i++)                                                          \
    packet[at++] = (uint8_t)found[i % 7][i / 7]

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    uint32_t found[7][16];
    int at = 16;
    packet[at++] = (uint8_t)GPUCAP_LOOKUP(PLAIN, packet[15]);
    LOOK_UP(1);
    LOOK_UP(2);
    LOOK_UP(3);
    LOOK_UP(4);
    LOOK_UP(8);
    LOOK_UP(16);
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1;
    OPEN_NET_KERNEL_END
}
