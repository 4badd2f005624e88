#include "flow/key.h"

#include <arpa/inet.h>
#include <string.h>

#include "flow/device/describe.h"

#define PORTS_AT 40

/* From as much of a packet as a key is read from. */
struct flow_key flow_key_named(const struct flow_name *name)
{
    unsigned version = name->address_size == 4 ? 4 : 6;
    uint16_t ports[] = {htons(name->ports[0]), htons(name->ports[1])};
    uint8_t packet[PORTS_AT + sizeof ports] = {(uint8_t)(version << 4)};
    uint8_t *addresses = packet + (gpucap_addresses(packet, &(uint32_t){0}) - packet);
    memcpy(mempcpy(addresses, name->addresses[0], name->address_size), name->addresses[1],
           name->address_size);
    memcpy(packet + PORTS_AT, ports, sizeof ports);
    struct flow_key key;
    flow_key_of(packet,
                &(struct gpucap_layers){.ip_count = 1,
                                        .ip_version = version,
                                        .protocol = name->protocol,
                                        .transport = name->has_ports ? PORTS_AT : 0},
                &key);
    return key;
}
