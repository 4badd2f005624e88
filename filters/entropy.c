/* Keeps packets with something encrypted or compressed anywhere in their payload: 256 bytes in a
 * row with THRESHOLD bits of entropy a byte, or more. Random bytes have about 7.2, base64 under 6,
 * and English about 4.3.
 *
 *     gpucap -i eth1 --kernel entropy.c --readonly -w odd.pcap 'port 53 or port 80'
 *
 * The window moves over the packet 8 bytes at a time, since a GPU loads 8 as fast as 1. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>
#include <gpucap/table.h>

#ifndef THRESHOLD
#define THRESHOLD 7
#endif

#define WINDOW_WORDS 32

/* A window's entropy is 8 - S / 256, where S sums n * log2(n) over the count n of each byte value.
 * This is what S gains as a count rises from n to n + 1, in units of 1/1024. */
OPEN_NET_CONSTANT uint16_t GAIN[256] = {
    0,    2048, 2821, 3323, 3696, 3994, 4241, 4453, 4638, 4803, 4950, 5085, 5208, 5322, 5428, 5526,
    5619, 5705, 5788, 5865, 5939, 6010, 6077, 6141, 6203, 6262, 6318, 6373, 6427, 6477, 6526, 6574,
    6620, 6665, 6709, 6750, 6792, 6831, 6871, 6908, 6945, 6982, 7016, 7051, 7085, 7117, 7149, 7181,
    7212, 7241, 7272, 7300, 7329, 7356, 7384, 7411, 7437, 7463, 7489, 7513, 7539, 7562, 7586, 7610,
    7633, 7655, 7678, 7700, 7722, 7743, 7764, 7785, 7806, 7826, 7845, 7866, 7885, 7904, 7923, 7941,
    7961, 7978, 7996, 8015, 8031, 8050, 8066, 8083, 8100, 8117, 8133, 8150, 8165, 8182, 8197, 8212,
    8228, 8243, 8259, 8273, 8288, 8302, 8318, 8331, 8346, 8359, 8374, 8388, 8401, 8414, 8428, 8442,
    8455, 8467, 8481, 8493, 8507, 8519, 8531, 8544, 8556, 8568, 8581, 8592, 8604, 8617, 8627, 8640,
    8651, 8663, 8673, 8686, 8696, 8707, 8719, 8729, 8741, 8751, 8762, 8772, 8783, 8793, 8804, 8814,
    8825, 8835, 8844, 8855, 8865, 8875, 8884, 8894, 8904, 8914, 8923, 8933, 8943, 8951, 8961, 8971,
    8979, 8989, 8998, 9007, 9016, 9025, 9034, 9042, 9052, 9060, 9069, 9077, 9086, 9095, 9103, 9112,
    9120, 9128, 9136, 9145, 9153, 9162, 9169, 9177, 9186, 9193, 9202, 9209, 9217, 9225, 9233, 9240,
    9248, 9256, 9264, 9271, 9278, 9286, 9294, 9301, 9308, 9316, 9323, 9330, 9337, 9345, 9352, 9359,
    9366, 9373, 9381, 9387, 9394, 9401, 9408, 9415, 9422, 9428, 9436, 9442, 9449, 9455, 9462, 9469,
    9475, 9482, 9489, 9494, 9502, 9508, 9514, 9521, 9527, 9533, 9540, 9546, 9552, 9559, 9565, 9570,
    9577, 9584, 9589, 9595, 9602, 9607, 9614, 9619, 9625, 9632, 9637, 9643, 9649, 9655, 9661, 9666,
};

/* Counts a word's bytes into the window, or out of it, and returns the change in S. A count of 256
 * wraps to 0, but is back at 255 before it is used. */
OPEN_NET_DEVICE uint32_t count_word(uint8_t *counts, uint64_t word, int enters)
{
    uint32_t lower[8];
    uint32_t gains[8];
    for (int i = 0; i < 8; i++, word >>= 8)
        lower[i] = enters ? counts[word & 0xff]++ : --counts[word & 0xff];
    GPUCAP_LOOKUP_MANY(8, GAIN, lower, gains);
    return gains[0] + gains[1] + gains[2] + gains[3] + gains[4] + gains[5] + gains[6] + gains[7];
}

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL const uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    OPEN_NET_GLOBAL const uint64_t *words = (OPEN_NET_GLOBAL const uint64_t *)packet;
    struct gpucap_layers layers;
    gpucap_parse(packet, lPacketInfo->mSize_byte, gpucap_link_type(lBase), &layers);
    uint32_t first = (layers.payload + 7) / 8;
    uint32_t end = (layers.payload + layers.payload_size) / 8;
    if (end < first + WINDOW_WORDS)
        return;

    uint8_t counts[256] = {0};
    uint32_t sum = 0;
    for (uint32_t at = first; at < end; at++) {
        sum += count_word(counts, words[at], 1);
        if (at + 1 < first + WINDOW_WORDS)
            continue;
        if (sum <= (uint32_t)((8 - (THRESHOLD)) * 256 * 1024)) {
            lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1 << ADAPTER_INDEX;
            return;
        }
        sum -= count_word(counts, words[at + 1 - WINDOW_WORDS], 0);
    }
    OPEN_NET_KERNEL_END
}
