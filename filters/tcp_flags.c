/* Keeps TCP packets by their flags, and raises an event for each. Choose a function:
 *
 *     gpucap -i eth1 --kernel tcp_flags.c --function Syn --readonly -w attempts.pcap
 *
 * In a tunnel, the innermost packet counts. */
#include <OpenNetK/Kernel.h>
#include <OpenNetK/TCP.h>
#include <gpucap/parse.h>

#define FLAGS_OFFSET 13

#define SYN 0x02
#define RST 0x04
#define ACK 0x10

/* The packet's TCP flags, or -1 if it has none. */
OPEN_NET_DEVICE int tcp_flags(OPEN_NET_GLOBAL unsigned char *base,
                              OPEN_NET_GLOBAL OpenNet_PacketInfo *info)
{
    OPEN_NET_GLOBAL const uint8_t *packet = base + info->mOffset_byte;
    struct gpucap_layers layers;
    gpucap_parse(packet, info->mSize_byte, gpucap_link_type(base), &layers);
    uint32_t tcp = gpucap_transport_start(&layers, FLAGS_OFFSET + 1);
    return tcp && layers.protocol == TCP_IP_PROTOCOL ? packet[tcp + FLAGS_OFFSET] : -1;
}

/* Keeps a packet if, of the flags in `mask`, it has exactly those in `wanted`. */
OPEN_NET_DEVICE uint32_t verdict(int flags, int mask, int wanted)
{
    if (flags < 0 || (flags & mask) != wanted)
        return OPEN_NET_PACKET_PROCESSED;
    return OPEN_NET_PACKET_PROCESSED | OPEN_NET_PACKET_EVENT | 1 << ADAPTER_INDEX;
}

/* Attempts to open a connection. */
OPEN_NET_FUNCTION_DECLARE(Syn)
{
    OPEN_NET_FUNCTION_BEGIN
    lPacketInfo->mSendTo = verdict(tcp_flags(lBase, lPacketInfo), SYN | ACK, SYN);
    OPEN_NET_FUNCTION_END
}

/* Connections refused or torn down. */
OPEN_NET_FUNCTION_DECLARE(Reset)
{
    OPEN_NET_FUNCTION_BEGIN
    lPacketInfo->mSendTo = verdict(tcp_flags(lBase, lPacketInfo), RST, RST);
    OPEN_NET_FUNCTION_END
}

/* None of SYN, RST and ACK, which no real connection sends: null, FIN and Christmas tree scans. */
OPEN_NET_FUNCTION_DECLARE(Scan)
{
    OPEN_NET_FUNCTION_BEGIN
    lPacketInfo->mSendTo = verdict(tcp_flags(lBase, lPacketInfo), SYN | RST | ACK, 0);
    OPEN_NET_FUNCTION_END
}
