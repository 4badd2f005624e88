/* Raises an event, once a second, for each address that is sent LIMIT connection requests within
 * that second. It keeps the request that reached the limit.
 *
 *     gpucap -i eth1 --kernel syn_flood.c --define LIMIT=5000 --zero-buffer slots=8M \
 *         --readonly --parallel --events floods.jsonl
 *
 * Two addresses that fall in one slot reset each other's count, so give it far more slots, of 8
 * bytes each, than there are servers. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>

#ifndef LIMIT
#define LIMIT 1000
#endif

#define TCP 6
#define SYN 0x02
#define ACK 0x10

/* A slot's upper half tells whose count its lower half is. */
OPEN_NET_DEVICE uint32_t count_in(OPEN_NET_GLOBAL uint64_t *slot, uint32_t owner)
{
    uint64_t seen = GPUCAP_ATOMIC_ADD_64(slot, 0);
    /* If this fails, another thread has just done it. */
    if (seen >> 32 != owner)
        GPUCAP_ATOMIC_SWAP_IF_64(slot, seen, (uint64_t)owner << 32);
    return (uint32_t)GPUCAP_ATOMIC_ADD_64(slot, 1) + 1;
}

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL uint64_t *slots)
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL const uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    struct gpucap_layers layers;
    gpucap_parse(packet, lPacketInfo->mSize_byte, gpucap_link_type(lBase), &layers);
    if (!layers.ip_count || layers.protocol != TCP || !layers.transport ||
        (packet[layers.transport + 13] & (SYN | ACK)) != SYN)
        return;

    uint32_t size;
    OPEN_NET_GLOBAL const uint8_t *source =
        gpucap_addresses(packet + layers.ip[layers.ip_count - 1], &size);
    uint64_t hash = gpucap_time_ns(lBase, lPacketInfo) / 1000000000 << 32;
    for (uint32_t at = size; at < 2 * size; at += 4) {
        hash = (hash ^ gpucap_read_32(source + at)) * 0x9e3779b97f4a7c15ul;
        hash ^= hash >> 32;
    }
    uint64_t slot = hash % (GPUCAP_BUFFER_BYTES(slots) / sizeof *slots);
    if (count_in(slots + slot, (uint32_t)(hash >> 32)) == (LIMIT))
        lPacketInfo->mSendTo =
            OPEN_NET_PACKET_PROCESSED | OPEN_NET_PACKET_EVENT | 1 << ADAPTER_INDEX;
    OPEN_NET_KERNEL_END
}
