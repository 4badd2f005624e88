/* Device code: what the functions that translate.c writes are made of. */
#ifndef GPUCAP_DEVICE_BPF_H
#define GPUCAP_DEVICE_BPF_H

#include <gpucap/packet.h>

#define BPF_FUNCTION(name)                                                                         \
    GPUCAP_INLINE int name(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size,                   \
                           uint32_t wire_length)

#define BPF_STATE                                                                                  \
    uint32_t a = 0;                                                                                \
    uint32_t x = 0;                                                                                \
    uint32_t loops = 0;                                                                            \
    uint32_t memory[16] = {0};

#define BPF_READ_1(at) ((uint32_t)(at)[0])
#define BPF_READ_2(at) (BPF_READ_1(at) << 8 | (at)[1])
#define BPF_READ_4(at) (BPF_READ_2(at) << 16 | BPF_READ_2((at) + 2))

/* A read past the end rejects the packet. The sum has 64 bits so that it cannot wrap. */
#define BPF_LOAD(target, width, index, offset)                                                     \
    if ((uint64_t)(index) + (offset) + (width) > size)                                             \
        return 0;                                                                                  \
    target = BPF_READ_##width(packet + (index) + (offset));

/* Only `protochain` jumps backwards, and a crafted header can send it round in a circle. Its state
 * is an offset in the packet and one of a few header types, so this many turns prove a circle. */
#define BPF_LOOP                                                                                   \
    if (++loops > 8 * size + 64)                                                                   \
        return 0;

/* The generated text defines it: a bit for each rule whose ports and expressions take the packet.
 * If one of those needs IP and finds none, it sets the packet's mark; see block/undecoded.h. */
#define BPF_MATCH                                                                                  \
    GPUCAP_INLINE uint64_t gpucap_match(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size,      \
                                        uint32_t wire_length, uint32_t origin,                     \
                                        uint32_t link_number, uint32_t link_type, uint16_t *mark)
BPF_MATCH;

#endif
