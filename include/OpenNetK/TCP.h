/* Pass a pointer to the TCP header. Ports are in network byte order. */
#ifndef GPUCAP_OPEN_NET_TCP_H
#define GPUCAP_OPEN_NET_TCP_H

#include <gpucap/backend.h>

#define TCP_IP_PROTOCOL 6
#define TCP_HEADER_SIZE_byte 20

GPUCAP_INLINE unsigned short TCP_SourcePort(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return *(OPEN_NET_GLOBAL uint16_t *)aHeader;
}

GPUCAP_INLINE unsigned short TCP_DestinationPort(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return *(OPEN_NET_GLOBAL uint16_t *)(aHeader + 2);
}

/* Past any options, where OpenNet's stops after the first 20 bytes. */
GPUCAP_INLINE OPEN_NET_GLOBAL unsigned char *TCP_Data(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    unsigned int lSize = (aHeader[12] >> 4) * 4u;
    return (OPEN_NET_GLOBAL unsigned char *)aHeader +
           (lSize > TCP_HEADER_SIZE_byte ? lSize : TCP_HEADER_SIZE_byte);
}

#endif
