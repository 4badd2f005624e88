/* Finds in a list the host names that one packet plainly holds. flow/names/ reads the others. */
#ifndef GPUCAP_DEVICE_DOMAINS_H
#define GPUCAP_DEVICE_DOMAINS_H

#include "lists/device/addresses.h"
#include "lists/device/dns.h"
#include "lists/device/hello.h"
#include "lists/device/http.h"

/* The longest listed suffix. */
GPUCAP_INLINE uint32_t name_find(OPEN_NET_GLOBAL const struct table *table, const struct name *name)
{
    OPEN_NET_GLOBAL const struct name_slot *slots =
        TABLE_AT(struct name_slot, table, table->names.slots_at);
    uint32_t entry = 0;
    uint64_t state = 0;
    GPUCAP_NO_UNROLL
    for (uint32_t at = name->size; at--;) {
        state = name_hash_step(state, name->text[at]);
        if (at && name->text[at - 1] != '.')
            continue;
        uint32_t found =
            slots[name_slot_of(table, table->names, state, name->text + at, name->size - at)].entry;
        if (found)
            entry =
                found & (at ? NAME_SPARES_UNDER : NAME_SPARES_ITSELF) ? 0 : found & ~NAME_SPARES;
    }
    return entry;
}

GPUCAP_INLINE uint32_t dns_find(OPEN_NET_GLOBAL const struct table *table,
                                OPEN_NET_GLOBAL const uint8_t *message, uint32_t size,
                                struct name *name)
{
    uint32_t entry = 0;
    struct dns_cursor cursor = dns_open(message, size);
    while (!entry && dns_next_name(message, size, &cursor, name))
        entry = name_find(table, name);
    return entry;
}

/* Unless it returns 0, `name` is the one that is listed; or empty, if an address is. */
GPUCAP_INLINE uint32_t domains_find_name(OPEN_NET_GLOBAL const struct table *table,
                                         OPEN_NET_GLOBAL const uint8_t *packet,
                                         const struct gpucap_layers *layers, struct name *name)
{
    OPEN_NET_GLOBAL const uint8_t *payload = packet + layers->payload;
    uint32_t size = layers->payload_size;
    int tcp = layers->transport && layers->protocol == 6;
    uint32_t entry = table->kinds & (1u << ENTRY_ADDRESS | 1u << ENTRY_ENDPOINT)
                         ? addresses_find(table, packet, layers)
                         : 0;
    name->size = 0;
    if (entry || !(table->kinds >> ENTRY_DOMAIN & 1))
        return entry;
    if (tcp && size &&
        (tls_name(payload, size, name) == HELLO_NAMED || http_name(payload, size, name)))
        return name_find(table, name);
    if (!has_dns_port(layers))
        return 0;
    if (!tcp)
        return dns_find(table, payload, size, name);
    /* Over TCP, messages follow each other, each after its length. */
    for (uint32_t at = 2; at < size && !entry; at += gpucap_read_16(payload + at - 2) + 2) {
        uint32_t length = gpucap_read_16(payload + at - 2);
        entry = dns_find(table, payload + at, length < size - at ? length : size - at, name);
    }
    return entry;
}

GPUCAP_INLINE uint32_t domains_find(OPEN_NET_GLOBAL const struct table *table,
                                    OPEN_NET_GLOBAL const uint8_t *packet,
                                    const struct gpucap_layers *layers)
{
    struct name name;
    return domains_find_name(table, packet, layers, &name);
}

#endif
