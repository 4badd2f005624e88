/* The layout of a block of packets, as OpenNet filters know it. */
#ifndef GPUCAP_OPEN_NET_TYPES_H
#define GPUCAP_OPEN_NET_TYPES_H

/* Device compilers have no C library to take these from. */
#if defined(_OPEN_NET_CUDA_) || defined(_OPEN_NET_OPEN_CL_)
/* Filters read and write the same bytes as several types, and OpenCL has no option to allow it. */
#ifdef _OPEN_NET_OPEN_CL_
#define GPUCAP_MAY_ALIAS __attribute__((may_alias))
#else
#define GPUCAP_MAY_ALIAS
#endif
typedef signed char int8_t;
typedef short GPUCAP_MAY_ALIAS int16_t;
typedef int GPUCAP_MAY_ALIAS int32_t;
typedef long GPUCAP_MAY_ALIAS int64_t;
typedef unsigned char uint8_t;
typedef unsigned short GPUCAP_MAY_ALIAS uint16_t;
typedef unsigned int GPUCAP_MAY_ALIAS uint32_t;
typedef unsigned long GPUCAP_MAY_ALIAS uint64_t;
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

/* Flags in OpenNet_BufferHeader.mEvents. */
#define OPEN_NET_BUFFER_PROCESSED 0x00000001u
#define OPEN_NET_BUFFER_EVENT 0x00000002u
#define OPEN_NET_BUFFER_ASSERT_FAILURE 0x00000004u
#define OPEN_NET_BUFFER_RESERVED 0xfffffff8u

/* Flags in OpenNet_PacketInfo.mSendTo, above the destination bits 0 to 29. */
#define OPEN_NET_PACKET_PROCESSED 0x80000000u
#define OPEN_NET_PACKET_EVENT 0x40000000u

typedef struct {
    uint32_t mPacketQty;
    uint32_t mPacketInfoOffset_byte; /* from this header to the PacketInfo array */
    uint32_t mPacketSize_byte;       /* the largest packet that a block may hold */
    uint32_t mEvents;
    uint8_t mReserved0[48]; /* read through <gpucap/packet.h> */
} OpenNet_BufferHeader;

typedef struct {
    uint32_t mSendTo;      /* 0 until the packet is judged */
    uint32_t mOffset_byte; /* from the header to the packet's first byte; a multiple of 16 */
    uint32_t mSize_byte;   /* bytes present; a filter may lower it */
    uint8_t mReserved2[4]; /* read through <gpucap/packet.h> */
} OpenNet_PacketInfo;

#endif
