/* Ethernet, with at most one 802.1Q tag. Pass lBase and lPacketInfo. Types and tags are in network
 * byte order. No helper checks that the packet is long enough. */
#ifndef GPUCAP_OPEN_NET_ETHERNET_H
#define GPUCAP_OPEN_NET_ETHERNET_H

#include <gpucap/backend.h>

#define ETHERNET_VLAN_TAG_ID_nh 0x0081

GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *
Ethernet_Destination(OPEN_NET_GLOBAL const unsigned char *aBase,
                     OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aBase + aPacketInfo->mOffset_byte);
}

GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *
Ethernet_Source(OPEN_NET_GLOBAL const unsigned char *aBase,
                OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    return Ethernet_Destination(aBase, aPacketInfo) + 3;
}

GPUCAP_INLINE int Ethernet_Vlan(OPEN_NET_GLOBAL const unsigned char *aBase,
                                OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    return Ethernet_Destination(aBase, aPacketInfo)[6] == ETHERNET_VLAN_TAG_ID_nh;
}

/* Priority and VLAN number together; 0 if the frame has no tag. */
GPUCAP_INLINE unsigned short Ethernet_VlanTag(OPEN_NET_GLOBAL const unsigned char *aBase,
                                              OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    return Ethernet_Vlan(aBase, aPacketInfo) ? Ethernet_Destination(aBase, aPacketInfo)[7] : 0;
}

GPUCAP_INLINE unsigned short Ethernet_Type(OPEN_NET_GLOBAL const unsigned char *aBase,
                                           OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    return Ethernet_Destination(aBase, aPacketInfo)[Ethernet_Vlan(aBase, aPacketInfo) ? 8 : 6];
}

GPUCAP_INLINE OPEN_NET_GLOBAL unsigned char *
Ethernet_Data(OPEN_NET_GLOBAL const unsigned char *aBase,
              OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    return (OPEN_NET_GLOBAL unsigned char *)Ethernet_Destination(aBase, aPacketInfo) +
           (Ethernet_Vlan(aBase, aPacketInfo) ? 18 : 14);
}

/* 0 if the frame ends inside its header. */
GPUCAP_INLINE unsigned int Ethernet_DataSize(OPEN_NET_GLOBAL const unsigned char *aBase,
                                             OPEN_NET_GLOBAL const OpenNet_PacketInfo *aPacketInfo)
{
    unsigned int lHeader = Ethernet_Vlan(aBase, aPacketInfo) ? 18 : 14;
    return aPacketInfo->mSize_byte > lHeader ? aPacketInfo->mSize_byte - lHeader : 0;
}

#endif
