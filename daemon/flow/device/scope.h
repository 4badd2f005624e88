/* Device code, which the host compiles too. A *scope* is a hash of the VLAN tags and tunnels that
 * an IP header lies under, or 0 if there are none. It is the same in both directions. */
#ifndef GPUCAP_DEVICE_SCOPE_H
#define GPUCAP_DEVICE_SCOPE_H

#include "block/flow_metadata.h"
#include "lists/device/table.h"

#define SCOPE_PARTS (FLOW_REQUEST_BY_VLAN | FLOW_REQUEST_BY_TUNNEL)

/* Returns -1 if it has none. The header is whole. PPTP's key begins with a length. */
GPUCAP_INLINE int64_t tunnel_id_of(uint32_t kind, OPEN_NET_GLOBAL const uint8_t *header)
{
    switch (kind) {
    case GPUCAP_VXLAN:
    case GPUCAP_VXLAN_GPE:
    case GPUCAP_GENEVE:
        return gpucap_read_32(header + 4) >> 8;
    case GPUCAP_GTP:
        return gpucap_read_32(header + 4);
    case GPUCAP_ERSPAN:
        return gpucap_read_16(header + 2) & 0x3ff;
    case GPUCAP_L2TP_IN_IP:
        return gpucap_read_32(header);
    case GPUCAP_L2TP:
        return (header[1] & 15) == 3 ? gpucap_read_32(header + 4)
                                     : gpucap_read_16(header + (header[0] & 0x40 ? 6 : 4));
    case GPUCAP_GRE:
        if (!(header[0] & 0x20))
            return -1;
        return gpucap_read_32(header + (header[0] & 0x80 ? 8 : 4)) & (header[1] & 1 ? 0xffff : ~0u);
    default:
        return -1;
    }
}

/* In GTP, L2TP and PPTP, each end chooses its own. */
GPUCAP_INLINE int tunnel_id_is_shared(uint32_t kind, OPEN_NET_GLOBAL const uint8_t *header)
{
    return tunnel_id_of(kind, header) >= 0 && kind != GPUCAP_GTP && kind != GPUCAP_L2TP &&
           kind != GPUCAP_L2TP_IN_IP && !(kind == GPUCAP_GRE && header[1] & 1);
}

GPUCAP_INLINE uint64_t scope_add(uint64_t scope, uint64_t seed, uint64_t part)
{
    return table_hash((scope ^ seed) + part) | 1;
}

/* The same whichever is the source. */
GPUCAP_INLINE uint64_t scope_of_ends(OPEN_NET_GLOBAL const uint8_t *ip, uint64_t seed)
{
    uint32_t size;
    OPEN_NET_GLOBAL const uint8_t *addresses = gpucap_addresses(ip, &size);
    uint64_t from = 0;
    uint64_t to = 0;
    for (uint32_t at = 0; at < size; at += 4) {
        from = scope_add(from, seed, gpucap_read_32(addresses + at));
        to = scope_add(to, seed, gpucap_read_32(addresses + size + at));
    }
    return from + to;
}

/* For the IP header at `ip_at`, from those of SCOPE_PARTS that `parts` has. A tunnel with no
 * identifier that both ends share goes by its outer addresses. */
GPUCAP_INLINE uint64_t scope_of(struct gpucap_walk walk, uint32_t ip_at, uint32_t parts,
                                uint64_t seed)
{
    uint64_t scope = 0;
    uint64_t ends = 0;
    GPUCAP_NO_UNROLL
    for (int depth = 0; (parts & SCOPE_PARTS) && walk.at < ip_at && depth < GPUCAP_MAX_HEADERS;
         depth++) {
        OPEN_NET_GLOBAL const uint8_t *header = walk.packet + walk.at;
        uint32_t kind = gpucap_step(&walk);
        if (kind == GPUCAP_VLAN && (parts & FLOW_REQUEST_BY_VLAN) && gpucap_read_16(header) & 0xfff)
            scope = scope_add(scope, seed, gpucap_read_16(header) & 0xfff);
        if (!(parts & FLOW_REQUEST_BY_TUNNEL))
            continue;
        if (kind == GPUCAP_IPV4 || kind == GPUCAP_IPV6) {
            scope = ends ? scope_add(scope, seed, ends) : scope;
            ends = scope_of_ends(header, seed);
        } else if (tunnel_id_is_shared(kind, header)) {
            scope = scope_add(scope, seed, (uint64_t)kind << 32 | tunnel_id_of(kind, header));
            ends = 0;
        }
    }
    return ends ? scope_add(scope, seed, ends) : scope;
}

/* A key has no room for a scope. Since the seed is secret, nobody can choose an address that undoes
 * this. */
GPUCAP_INLINE void scope_apply(struct flow_key *key, uint64_t scope)
{
    key->words[1] ^= scope;
}

#endif
