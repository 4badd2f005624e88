/* Keeps one flow in ONE_IN, whole and in both directions. Every tap that runs it picks the same.
 *
 *     gpucap -i eth1 --kernel sample_flows.c --define ONE_IN=1000 --readonly -w sample.pcap
 *
 * A flow is the innermost addresses, protocol and ports. A fragment after the first does not show
 * its flow, so all of those are kept. What is not IP is left out. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>

#ifndef ONE_IN
#define ONE_IN 100
#endif

OPEN_NET_DEVICE uint32_t mix(uint32_t hash, uint32_t word)
{
    hash = (hash ^ word) * 0x9e3779b1u;
    return hash ^ hash >> 15;
}

OPEN_NET_DEVICE uint32_t hash_end(OPEN_NET_GLOBAL const uint8_t *address, uint32_t size,
                                  uint32_t port)
{
    uint32_t hash = mix(1, port);
    for (uint32_t at = 0; at < size; at += 4)
        hash = mix(hash, gpucap_read_32(address + at));
    return hash;
}

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL const uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    struct gpucap_layers layers;
    gpucap_parse(packet, lPacketInfo->mSize_byte, gpucap_link_type(lBase), &layers);
    if (!layers.ip_count)
        return;

    uint32_t size;
    OPEN_NET_GLOBAL const uint8_t *source =
        gpucap_addresses(packet + layers.ip[layers.ip_count - 1], &size);
    uint32_t ports = gpucap_transport_start(&layers, 4);
    /* A sum is the same in both directions. */
    uint32_t ends = hash_end(source, size, ports ? gpucap_read_16(packet + ports) : 0) +
                    hash_end(source + size, size, ports ? gpucap_read_16(packet + ports + 2) : 0);
    if (layers.fragment == GPUCAP_LATER_FRAGMENT || mix(ends, layers.protocol) % (ONE_IN) == 0)
        lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1 << ADAPTER_INDEX;
    OPEN_NET_KERNEL_END
}
