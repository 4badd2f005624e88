/* Records packets without their payloads. Unlike -s, it fits the cut to each packet.
 *
 *     gpucap -i eth1 --kernel cut_to_headers.c --readonly -w headers.pcap
 *
 * It keeps the headers that the parser understands, through any tags and tunnels, and nothing else.
 * So ICMP and a later fragment end with their IP header, and ARP with its Ethernet header. On a
 * link type that the parser does not know, only times and lengths are left, and an assert fails. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>

OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL const uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    uint32_t link_type = gpucap_link_type(lBase);
    OPEN_NET_ASSERT(gpucap_kind_of_link(link_type) != GPUCAP_NOTHING);

    uint32_t size = gpucap_trusted_size(packet, lPacketInfo->mSize_byte,
                                        gpucap_wire_length(lBase, lPacketInfo), link_type);
    struct gpucap_layers layers;
    gpucap_parse(packet, size, link_type, &layers);

    /* The file still gives the packet's length on the wire. */
    lPacketInfo->mSize_byte = layers.payload;
    lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1 << ADAPTER_INDEX;
    OPEN_NET_KERNEL_END
}
