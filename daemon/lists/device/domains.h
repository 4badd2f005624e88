/* Finds in a list the host names that one packet plainly holds. flow/names/ reads the others. */
#ifndef GPUCAP_DEVICE_DOMAINS_H
#define GPUCAP_DEVICE_DOMAINS_H

#include "lists/device/dns.h"
#include "lists/device/hello.h"
#include "lists/device/http.h"

/* Names are hashed from their end, so that one pass gives the hash of every suffix. */
GPUCAP_INLINE uint64_t name_hash_step(uint64_t state, uint8_t byte)
{
    return (state + byte + 1) * 0x100000001b3ul;
}

/* The slot that has the name, or else the empty one where it would go. */
GPUCAP_INLINE uint32_t name_slot_of(OPEN_NET_GLOBAL const struct table *table, uint64_t state,
                                    const uint8_t *text, uint32_t size)
{
    OPEN_NET_GLOBAL const struct name_slot *slots =
        TABLE_AT(struct name_slot, table, table->names.slots_at);
    uint32_t bits = table->names.slot_bits;
    uint64_t hash = table_hash(state);
    uint32_t number = (uint32_t)(hash >> (64 - bits));
    for (; slots[number].entry; number = (number + 1) & ((1u << bits) - 1)) {
        if (slots[number].tag != (uint32_t)hash || slots[number].size != size)
            continue;
        OPEN_NET_GLOBAL const uint8_t *listed =
            TABLE_AT(uint8_t, table, table->names.text_at + slots[number].text);
        uint32_t same = 0;
        while (same < size && listed[same] == text[same])
            same++;
        if (same == size)
            break;
    }
    return number;
}

/* The longest listed suffix. */
GPUCAP_INLINE uint32_t name_find(OPEN_NET_GLOBAL const struct table *table, const struct name *name)
{
    OPEN_NET_GLOBAL const struct name_slot *slots =
        TABLE_AT(struct name_slot, table, table->names.slots_at);
    uint32_t entry = 0;
    uint64_t state = 0;
    for (uint32_t at = name->size; at--;) {
        state = name_hash_step(state, name->text[at]);
        if (at && name->text[at - 1] != '.')
            continue;
        uint32_t found = slots[name_slot_of(table, state, name->text + at, name->size - at)].entry;
        entry = found ? found : entry;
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

/* Unless it returns 0, `name` is the one that is listed. */
GPUCAP_INLINE uint32_t domains_find_name(OPEN_NET_GLOBAL const struct table *table,
                                         OPEN_NET_GLOBAL const uint8_t *packet,
                                         const struct gpucap_layers *layers, struct name *name)
{
    OPEN_NET_GLOBAL const uint8_t *payload = packet + layers->payload;
    uint32_t size = layers->payload_size;
    int tcp = layers->transport && layers->protocol == 6;
    if (tcp && size &&
        (tls_name(payload, size, name) == HELLO_NAMED || http_name(payload, size, name)))
        return name_find(table, name);
    if (!has_dns_port(layers))
        return 0;
    if (!tcp)
        return dns_find(table, payload, size, name);
    /* Over TCP, messages follow each other, each after its length. */
    uint32_t entry = 0;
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
