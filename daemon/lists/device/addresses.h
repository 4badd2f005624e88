/* Finds a packet's addresses in a list. */
#ifndef GPUCAP_DEVICE_ADDRESSES_H
#define GPUCAP_DEVICE_ADDRESSES_H

#include "lists/device/slots.h"

GPUCAP_INLINE int starts_above(OPEN_NET_GLOBAL const uint32_t *start,
                               OPEN_NET_GLOBAL const uint8_t *address, uint32_t words)
{
    uint32_t i = 0;
    while (i + 1 < words && start[i] == gpucap_read_32(address + 4 * i))
        i++;
    return start[i] > gpucap_read_32(address + 4 * i);
}

GPUCAP_INLINE uint32_t address_find(OPEN_NET_GLOBAL const struct table *table,
                                    OPEN_NET_GLOBAL const struct stretches *stretches,
                                    OPEN_NET_GLOBAL const uint8_t *address, uint32_t words)
{
    OPEN_NET_GLOBAL const uint32_t *starts = TABLE_AT(uint32_t, table, stretches->starts_at);
    OPEN_NET_GLOBAL const uint32_t *index =
        TABLE_AT(uint32_t, table, stretches->index_at) +
        (gpucap_read_32(address) >> (32 - stretches->index_bits));
    uint32_t low = index[0];
    for (uint32_t high = index[1]; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (starts_above(starts + middle * words, address, words))
            high = middle;
        else
            low = middle + 1;
    }
    return TABLE_AT(uint32_t, table, stretches->entries_at)[low - 1];
}

/* Of the innermost IP packet, with the port at the same end. */
GPUCAP_INLINE uint32_t endpoints_find(OPEN_NET_GLOBAL const struct table *table,
                                      OPEN_NET_GLOBAL const uint8_t *packet,
                                      const struct gpucap_layers *layers)
{
    uint8_t key[1 + 16 + 2];
    uint32_t size;
    OPEN_NET_GLOBAL const uint8_t *addresses =
        gpucap_addresses(packet + layers->ip[layers->ip_count - 1], &size);
    uint32_t entry = 0;
    key[0] = ENTRY_ENDPOINT;
    GPUCAP_NO_UNROLL
    for (uint32_t side = 0; side < 2 && !entry; side++) {
        GPUCAP_NO_UNROLL
        for (uint32_t i = 0; i < size; i++)
            key[1 + i] = addresses[side * size + i];
        key[1 + size] = packet[layers->transport + 2 * side];
        key[2 + size] = packet[layers->transport + 2 * side + 1];
        entry = key_find(table, key, 3 + size);
    }
    return entry;
}

GPUCAP_INLINE uint32_t addresses_find(OPEN_NET_GLOBAL const struct table *table,
                                      OPEN_NET_GLOBAL const uint8_t *packet,
                                      const struct gpucap_layers *layers)
{
    uint32_t entry = table->kinds >> ENTRY_ENDPOINT & 1 && layers->transport
                         ? endpoints_find(table, packet, layers)
                         : 0;
    for (uint32_t i = 0; i < 2 * layers->ip_count && !entry; i++) {
        uint32_t size;
        OPEN_NET_GLOBAL const uint8_t *address =
            gpucap_addresses(packet + layers->ip[i / 2], &size);
        address += i % 2 * size;
        entry = size == 4 ? address_find(table, &table->ipv4, address, 1)
                          : address_find(table, &table->ipv6, address, 4);
    }
    return entry;
}

#endif
