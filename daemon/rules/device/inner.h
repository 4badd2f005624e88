/* Device code: the innermost IP packet, as a raw IP capture would hold it. */
#ifndef GPUCAP_DEVICE_INNER_H
#define GPUCAP_DEVICE_INNER_H

#include "block/undecoded.h"

struct inner {
    OPEN_NET_GLOBAL const uint8_t *packet;
    uint32_t size; /* 0 if there is none */
    uint32_t wire_length;
    uint16_t mark;
};

GPUCAP_INLINE struct inner inner_of(OPEN_NET_GLOBAL const uint8_t *packet, uint32_t size,
                                    uint32_t link_type)
{
    struct gpucap_layers layers;
    gpucap_parse(packet, size, link_type, &layers);
    struct inner inner = {packet, 0, layers.ip_length, undecoded_mark(&layers)};
    if (layers.ip_count) {
        inner.packet += layers.ip[layers.ip_count - 1];
        inner.size = layers.payload + layers.payload_size - layers.ip[layers.ip_count - 1];
    }
    return inner;
}

#define INNER_MEETS(function)                                                                      \
    (!(*mark = inner.mark) && function(inner.packet, inner.size, inner.wire_length))

#endif
