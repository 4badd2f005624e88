/* Pass a pointer to the IPv4 header. Sizes are what the header claims. */
#ifndef GPUCAP_OPEN_NET_IPV4_H
#define GPUCAP_OPEN_NET_IPV4_H

#include <OpenNetK/ByteOrder.h>
#include <gpucap/backend.h>

#define IPv4_ETHERNET_TYPE_nh 0x0008

GPUCAP_INLINE unsigned int IPv4_HeaderSize(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (aHeader[0] & 0x0fu) * 4;
}

GPUCAP_INLINE unsigned char IPv4_Protocol(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return aHeader[9];
}

GPUCAP_INLINE OPEN_NET_GLOBAL unsigned char *IPv4_Data(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL unsigned char *)aHeader + IPv4_HeaderSize(aHeader);
}

/* 0 if the total length is less than the header's. */
GPUCAP_INLINE unsigned int IPv4_DataSize(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    unsigned int lTotal = aHeader[2] * 256u + aHeader[3];
    return lTotal > IPv4_HeaderSize(aHeader) ? lTotal - IPv4_HeaderSize(aHeader) : 0;
}

GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *IPv4_Source(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aHeader + 12);
}

GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *
IPv4_Destination(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aHeader + 16);
}

#endif
