/* Pass a pointer to the IPv6 header. Extension headers count as data. */
#ifndef GPUCAP_OPEN_NET_IPV6_H
#define GPUCAP_OPEN_NET_IPV6_H

#include <OpenNetK/ByteOrder.h>
#include <gpucap/backend.h>

#define IPv6_ETHERNET_TYPE_nh 0xdd86
#define IPv6_HEADER_SIZE_byte 40

GPUCAP_INLINE unsigned char IPv6_Protocol(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return aHeader[6];
}

GPUCAP_INLINE OPEN_NET_GLOBAL unsigned char *IPv6_Data(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL unsigned char *)aHeader + IPv6_HEADER_SIZE_byte;
}

GPUCAP_INLINE unsigned int IPv6_DataSize(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return aHeader[4] * 256u + aHeader[5];
}

GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *IPv6_Source(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aHeader + 8);
}

GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *
IPv6_Destination(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aHeader + 24);
}

#endif
