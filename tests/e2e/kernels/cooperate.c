/* Each thread puts in its packet what the others' first words give it. */
#include <gpucap/warp.h>

#define EXCHANGE(type, value, width)                                                               \
    results[count++] = (int)(4 * GPUCAP_SHUFFLE(type, value, own % 50, width));                    \
    results[count++] = (int)(4 * GPUCAP_SHUFFLE_UP(type, value, 3, width));                        \
    results[count++] = (int)(4 * GPUCAP_SHUFFLE_DOWN(type, value, 1, width));                      \
    results[count++] = (int)(4 * GPUCAP_SUM(type, value, width));                                  \
    results[count++] = (int)(4 * GPUCAP_PREFIX_SUM(type, value, width));

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_SHARED int all[OPEN_NET_PACKET_QTY];
    OPEN_NET_GLOBAL int *words = 0;
    OPEN_NET_KERNEL_BEGIN
    words = (OPEN_NET_GLOBAL int *)(lBase + lPacketInfo->mOffset_byte);
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1;
    OPEN_NET_KERNEL_END

    int own = words ? words[0] : 0;
    int results[22];
    int count = 0;
    all[OPEN_NET_PACKET_INDEX] = own;
    GPUCAP_BARRIER();
    results[count++] = all[(OPEN_NET_PACKET_INDEX + 1000) % OPEN_NET_PACKET_QTY];
    results[count++] = (int)GPUCAP_BALLOT(own & 1);
    EXCHANGE(int, -own, 32)
    EXCHANGE(unsigned, (unsigned)own, 2)
    EXCHANGE(float, own * 0.25f, 8)
    EXCHANGE(double, own * 0.75, 16)
    for (int i = 0; words && i < count; i++)
        words[i] = results[i];
}
