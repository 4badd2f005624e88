/* Pass a pointer to the UDP header. Ports are in network byte order. */
#ifndef GPUCAP_OPEN_NET_UDP_H
#define GPUCAP_OPEN_NET_UDP_H

#include <gpucap/backend.h>

#define UDP_IP_PROTOCOL 17
#define UDP_HEADER_SIZE_byte 8

GPUCAP_INLINE unsigned short UDP_SourcePort(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return *(OPEN_NET_GLOBAL uint16_t *)aHeader;
}

GPUCAP_INLINE unsigned short UDP_DestinationPort(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return *(OPEN_NET_GLOBAL uint16_t *)(aHeader + 2);
}

GPUCAP_INLINE OPEN_NET_GLOBAL unsigned char *UDP_Data(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL unsigned char *)aHeader + UDP_HEADER_SIZE_byte;
}

#endif
