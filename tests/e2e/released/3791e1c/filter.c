/* Uses each name that the release documents for filters. It keeps TCP to PORT, with an event and
 * two records, and sends UDP to a destination that is not there. It is for untagged IPv4. */
#include <OpenNetK/ARP.h>
#include <OpenNetK/ByteOrder.h>
#include <OpenNetK/Ethernet.h>
#include <OpenNetK/IPv4.h>
#include <OpenNetK/IPv6.h>
#include <OpenNetK/Kernel.h>
#include <OpenNetK/TCP.h>
#include <OpenNetK/Types.h>
#include <OpenNetK/UDP.h>
#include <gpucap/atomic.h>
#include <gpucap/headers.h>
#include <gpucap/packet.h>
#include <gpucap/parse.h>
#include <gpucap/records.h>
#include <gpucap/table.h>
#include <gpucap/warp.h>

#if defined(_OPEN_NET_CUDA_) + defined(_OPEN_NET_OPEN_CL_) + defined(_OPEN_NET_CPU_) != 1
#error "one back end names itself"
#endif

OPEN_NET_CONSTANT uint16_t TYPES[] = {ETHERNET_VLAN_TAG_ID_nh, ARP_ETHERNET_TYPE_nh,
                                      IPv4_ETHERNET_TYPE_nh, IPv6_ETHERNET_TYPE_nh};

OPEN_NET_DEVICE int helpers_agree(OPEN_NET_GLOBAL unsigned char *base,
                                  OPEN_NET_GLOBAL OpenNet_PacketInfo *info,
                                  const struct gpucap_layers *layers)
{
    OPEN_NET_GLOBAL uint8_t *packet = base + info->mOffset_byte;
    OPEN_NET_GLOBAL uint8_t *ip = Ethernet_Data(base, info);
    OPEN_NET_GLOBAL uint8_t *next = IPv4_Data(ip);
    int is_tcp = IPv4_Protocol(ip) == TCP_IP_PROTOCOL;
    uint32_t size;
    return Ethernet_Type(base, info) == GPUCAP_LOOKUP(TYPES, 2) && !Ethernet_Vlan(base, info) &&
           !Ethernet_VlanTag(base, info) && Ethernet_DataSize(base, info) == layers->ip_length &&
           Ethernet_Source(base, info) == Ethernet_Destination(base, info) + 3 &&
           layers->ip_count == 1 && layers->ip_version == 4 && layers->fragment == GPUCAP_WHOLE &&
           gpucap_addresses(packet + layers->ip[0], &size) ==
               (OPEN_NET_GLOBAL uint8_t *)IPv4_Source(ip) &&
           IPv4_Destination(ip) == IPv4_Source(ip) + size / 2 &&
           IPv4_HeaderSize(ip) + IPv4_DataSize(ip) == layers->ip_length &&
           next == packet + layers->transport &&
           ByteOrder_Swap16(TCP_SourcePort(next)) == layers->source_port &&
           ByteOrder_Swap32(UDP_DestinationPort(next)) >> 16 == layers->destination_port &&
           TCP_DestinationPort(next) == UDP_DestinationPort(next) &&
           TCP_SourcePort(next) == UDP_SourcePort(next) &&
           (is_tcp ? TCP_Data(next) : UDP_Data(next)) == packet + layers->payload &&
           layers->payload_size + (is_tcp ? TCP_HEADER_SIZE_byte : UDP_HEADER_SIZE_byte) ==
               IPv4_DataSize(ip) &&
           ARP_Protocol(packet) == *(Ethernet_Destination(base, info) + 1) &&
           ARP_Destination(packet) == ARP_Source(packet) + 5 &&
           IPv6_Data(packet) == packet + IPv6_HEADER_SIZE_byte &&
           IPv6_Protocol(packet) == packet[6] && IPv6_DataSize(ip) == gpucap_read_16(ip + 4) &&
           IPv6_Destination(packet) == IPv6_Source(packet) + 8;
}

OPEN_NET_KERNEL void Judge(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                           OPEN_NET_GLOBAL uint32_t *total, OPEN_NET_GLOBAL const uint8_t *table)
{
    uint32_t is_kept = 0;
    OPEN_NET_FUNCTION_BEGIN
    struct gpucap_layers layers;
    gpucap_parse(lBase + lPacketInfo->mOffset_byte, lPacketInfo->mSize_byte,
                 gpucap_link_type(lBase), &layers);
    OPEN_NET_ASSERT(helpers_agree(lBase, lPacketInfo, &layers));
    OPEN_NET_ASSERT(gpucap_wire_length(lBase, lPacketInfo) == lPacketInfo->mSize_byte)
    OPEN_NET_ASSERT(gpucap_time_ns(lBase, lPacketInfo) / 1000000000 / 1000 == 1700000)
    OPEN_NET_ASSERT(gpucap_port(lBase) == OPEN_NET_ADAPTER_NO && OPEN_NET_GROUP_ID < 1024)
    OPEN_NET_ASSERT(OPEN_NET_PACKET_INDEX < OPEN_NET_PACKET_QTY)
    OPEN_NET_ASSERT(GPUCAP_BUFFER_BYTES(total) == 4 && table[0] == 'e')
    is_kept = layers.protocol == TCP_IP_PROTOCOL && layers.destination_port == PORT;
    if (is_kept) {
        GPUCAP_EMIT(layers.source_port);
        GPUCAP_EMIT(layers.destination_port);
        if (layers.source_port == 1000 && !layers.payload_size)
            lEvents |= OPEN_NET_BUFFER_EVENT;
        lPacketInfo->mSendTo =
            OPEN_NET_PACKET_PROCESSED | OPEN_NET_PACKET_EVENT | 1 << ADAPTER_INDEX;
    } else if (layers.protocol == UDP_IP_PROTOCOL) {
        lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 2;
    }
    OPEN_NET_GLOBAL_MEMORY_FENCE
    OPEN_NET_FUNCTION_END

    uint32_t in_warp = GPUCAP_SUM(unsigned, is_kept, GPUCAP_WARP_LANES);
    if (GPUCAP_LANE == 0)
        GPUCAP_ATOMIC_ADD(total, in_warp);
}
