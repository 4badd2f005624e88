/* ARP for IPv4 over Ethernet. Pass a pointer to the ARP header. */
#ifndef GPUCAP_OPEN_NET_ARP_H
#define GPUCAP_OPEN_NET_ARP_H

#include <gpucap/backend.h>

#define ARP_ETHERNET_TYPE_nh 0x0608

/* In network byte order. */
GPUCAP_INLINE unsigned short ARP_Protocol(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return *(OPEN_NET_GLOBAL uint16_t *)(aHeader + 2);
}

/* The sender's IPv4 address. */
GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *ARP_Source(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aHeader + 14);
}

/* The target's IPv4 address. */
GPUCAP_INLINE OPEN_NET_GLOBAL uint16_t *
ARP_Destination(OPEN_NET_GLOBAL const unsigned char *aHeader)
{
    return (OPEN_NET_GLOBAL uint16_t *)(aHeader + 24);
}

#endif
