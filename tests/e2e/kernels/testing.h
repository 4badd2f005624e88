/* Shared by the tests' kernels. Everything goes byte by byte, so alignment does not matter. */
#ifndef TESTING_H
#define TESTING_H

#include <OpenNetK/Kernel.h>

#define KEEP (OPEN_NET_PACKET_PROCESSED | 1)

/* For use between _BEGIN and _END. The fields are those of `numbered` in support/packets.py. */
#define PACKET (lBase + lPacketInfo->mOffset_byte)
#define NUMBER load32(PACKET + 42)
#define MARK load32(PACKET + 46)

/* A kernel reports values to its test by writing them over the end of the packet. */
#define REPORT_SLOTS 32
#define REPORT(slot, value) report(PACKET, lPacketInfo->mSize_byte, slot, (uint32_t)(value))

/* A GPU hangs only for a few seconds, since others may be sharing it. */
#if defined(_OPEN_NET_CPU_) || defined(POCL_DEVICE_ADDRESS_BITS)
#define HANG()                                                                                     \
    for (volatile uint32_t forever = 1; forever;)                                                  \
    continue
#else
#define HANG()                                                                                     \
    for (uint64_t start = now_ns(); now_ns() - start < 3000000000ul;)                              \
    continue

/* Not %clock64: each multiprocessor has its own, and a preempted thread may go on elsewhere. */
OPEN_NET_DEVICE uint64_t now_ns(void)
{
    uint64_t count;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(count));
    return count;
}
#endif

OPEN_NET_DEVICE uint32_t load32(OPEN_NET_GLOBAL const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

OPEN_NET_DEVICE void store32(OPEN_NET_GLOBAL uint8_t *bytes, uint32_t value)
{
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(value >> (24 - 8 * i));
}

/* The service's sample packets are too short for a report. */
OPEN_NET_DEVICE void report(OPEN_NET_GLOBAL uint8_t *packet, uint32_t size, uint32_t slot,
                            uint32_t value)
{
    if (size >= 4 * REPORT_SLOTS)
        store32(packet + size - 4 * (REPORT_SLOTS - slot), value);
}

#endif
