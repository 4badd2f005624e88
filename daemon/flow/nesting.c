#include "flow/nesting.h"

#include <string.h>

#include "flow/device/describe.h"

/* By the first header that an IP packet or its UDP holds. */
static const char *const tunnel_names[] = {
    [GPUCAP_IPV4] = "ip",           [GPUCAP_IPV6] = "ip",
    [GPUCAP_ETHERNET] = "ethernet", [GPUCAP_MPLS] = "mpls",
    [GPUCAP_NSH] = "nsh",           [GPUCAP_GRE] = "gre",
    [GPUCAP_ERSPAN] = "erspan",     [GPUCAP_WCCP] = "wccp",
    [GPUCAP_VXLAN] = "vxlan",       [GPUCAP_VXLAN_GPE] = "vxlan-gpe",
    [GPUCAP_GENEVE] = "geneve",     [GPUCAP_GTP] = "gtp",
    [GPUCAP_ETHERIP] = "etherip",   [GPUCAP_L2TP] = "l2tp",
    [GPUCAP_L2TP_IN_IP] = "l2tp",   [GPUCAP_CAPWAP] = "capwap",
    [GPUCAP_TZSP] = "tzsp",         [GPUCAP_HP_ERM] = "hp-erm",
    [GPUCAP_TEREDO] = "teredo",
};

static void read_inner(const uint8_t *packet, const struct gpucap_layers *layers,
                       struct event_nesting *nesting)
{
    const uint8_t *addresses =
        gpucap_addresses(packet + layers->ip[layers->ip_count - 1], &nesting->address_size);
    memcpy(nesting->addresses, addresses, 2 * (size_t)nesting->address_size);
    struct flow_key key;
    int reversed = flow_key_of(packet, layers, &key);
    uint64_t last = key.words[KEY_WORDS - 1];
    nesting->protocol = layers->protocol;
    nesting->has_ports = last & KEY_HAS_PORTS;
    nesting->ports[reversed] = (uint16_t)(last >> 16);
    nesting->ports[!reversed] = (uint16_t)last;
}

void nesting_of(const struct packet *packet, uint32_t link_type, struct event_nesting *nesting)
{
    struct gpucap_layers layers;
    gpucap_parse(packet->data, packet->size, link_type, &layers);
    uint32_t last = layers.ip_count ? layers.ip[layers.ip_count - 1] : layers.payload;
    struct gpucap_walk walk = gpucap_walk_start(packet->data, packet->size, link_type);
    *nesting = (struct event_nesting){0};
    for (uint32_t before = GPUCAP_NOTHING, kind; walk.at <= last; before = kind) {
        const uint8_t *header = packet->data + walk.at;
        if (!(kind = gpucap_step(&walk)))
            break;
        if (kind == GPUCAP_VLAN && nesting->vlan_count < EVENT_VLANS_MOST)
            nesting->vlans[nesting->vlan_count++] = gpucap_read_16(header) & 0xfff;
        bool begins_tunnel = before == GPUCAP_IPV4 || before == GPUCAP_IPV6 ||
                             before == GPUCAP_EXTENSION || before == GPUCAP_UDP ||
                             kind == GPUCAP_ERSPAN || kind == GPUCAP_WCCP;
        if (begins_tunnel && kind < COUNT_OF(tunnel_names) && tunnel_names[kind]) {
            nesting->tunnel = tunnel_names[kind];
            nesting->tunnel_id = tunnel_id_of(kind, header);
        }
    }
    if (nesting->tunnel && layers.ip_count)
        read_inner(packet->data, &layers, nesting);
}
