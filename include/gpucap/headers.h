/* Steps over a packet's headers one at a time. Most filters want <gpucap/parse.h> instead.
 *
 * A step either understands a whole header, or changes nothing and returns GPUCAP_NOTHING. No step
 * reads outside the packet, or beyond a length that an enclosing header gave. */
#ifndef GPUCAP_HEADERS_H
#define GPUCAP_HEADERS_H

#include <gpucap/steps_ip.h>
#include <gpucap/steps_link.h>
#include <gpucap/steps_tag.h>
#include <gpucap/steps_tunnel.h>

GPUCAP_STEP(gpucap_step_link)
{
    switch (walk->next) {
    case GPUCAP_LOOPBACK:
        return gpucap_step_loopback(walk, bytes, room);
    case GPUCAP_COOKED:
        return gpucap_pass_typed(walk, 16, 14, 0);
    case GPUCAP_COOKED_2:
        return gpucap_pass_typed(walk, 20, 0, 0);
    case GPUCAP_PPP:
        return gpucap_step_ppp(walk, bytes, room);
    case GPUCAP_HDLC:
        return gpucap_step_hdlc(walk, bytes, room);
    case GPUCAP_NFLOG:
        return gpucap_step_nflog(walk, bytes, room);
    case GPUCAP_RADIOTAP:
        return gpucap_step_radiotap(walk, bytes, room);
    case GPUCAP_PPI:
        return gpucap_step_ppi(walk, bytes, room);
    case GPUCAP_PKTAP:
        return gpucap_step_pktap(walk, bytes, room);
    case GPUCAP_ERF:
        return gpucap_step_erf(walk, bytes, room);
    case GPUCAP_WLAN:
    case GPUCAP_WLAN_IN_CAPWAP:
        return gpucap_step_wlan(walk, bytes, room);
    default:
        return 0;
    }
}

GPUCAP_STEP(gpucap_step_tag)
{
    switch (walk->next) {
    case GPUCAP_VN_TAG:
        return gpucap_pass_typed(walk, 6, 4, 1);
    case GPUCAP_E_TAG:
    case GPUCAP_CISCO_STAMP:
    case GPUCAP_TRUSTSEC:
        return gpucap_pass_typed(walk, 8, 6, 1);
    case GPUCAP_FABRICPATH:
        return gpucap_pass(walk, 2, GPUCAP_ETHERNET);
    case GPUCAP_CONTROL_WORD:
    case GPUCAP_PBB:
        return gpucap_pass(walk, 4, GPUCAP_ETHERNET);
    case GPUCAP_SNAP:
        return gpucap_step_snap(walk, bytes, room);
    case GPUCAP_PPPOE:
        return gpucap_step_pppoe(walk, bytes, room);
    case GPUCAP_MPLS:
        return gpucap_step_mpls(walk, bytes, room);
    case GPUCAP_ARISTA_STAMP:
        return gpucap_step_arista_stamp(walk, bytes, room);
    case GPUCAP_MACSEC:
        return gpucap_step_macsec(walk, bytes, room);
    case GPUCAP_NSH:
        return gpucap_step_nsh(walk, bytes, room);
    default:
        return gpucap_step_link(walk, bytes, room);
    }
}

GPUCAP_STEP(gpucap_step_tunnel)
{
    switch (walk->next) {
    case GPUCAP_HP_ERM:
        return gpucap_pass(walk, 12, GPUCAP_ETHERNET);
    case GPUCAP_TRUSTSEC_IN_GRE:
        return gpucap_pass_typed(walk, 8, 0, 0);
    case GPUCAP_GRE:
        return gpucap_step_gre(walk, bytes, room);
    case GPUCAP_ERSPAN:
        return gpucap_step_erspan(walk, bytes, room);
    case GPUCAP_VXLAN:
    case GPUCAP_VXLAN_GPE:
        return gpucap_step_vxlan(walk, bytes, room);
    case GPUCAP_GENEVE:
        return gpucap_step_geneve(walk, bytes, room);
    case GPUCAP_GTP:
        return gpucap_step_gtp(walk, bytes, room);
    case GPUCAP_ETHERIP:
        return gpucap_step_etherip(walk, bytes, room);
    case GPUCAP_WCCP:
        return gpucap_step_wccp(walk, bytes, room);
    case GPUCAP_L2TP:
    case GPUCAP_L2TP_IN_IP:
        return gpucap_step_l2tp(walk, bytes, room);
    case GPUCAP_CAPWAP:
        return gpucap_step_capwap(walk, bytes, room);
    case GPUCAP_TZSP:
        return gpucap_step_tzsp(walk, bytes, room);
    case GPUCAP_TEREDO:
        return gpucap_step_teredo(walk, bytes, room);
    default:
        return gpucap_step_tag(walk, bytes, room);
    }
}

/* One copy serves all callers, or they would take several times as long to compile. The walk goes
 * by value so that theirs can stay in registers. A step that fails comes back with no packet. */
GPUCAP_OUTLINED struct gpucap_walk gpucap_walk_rare_step(struct gpucap_walk walk)
{
    if (!gpucap_step_tunnel(&walk, walk.packet + walk.at, walk.end - walk.at))
        walk.packet = NULL;
    return walk;
}

GPUCAP_INLINE int gpucap_step_rare(struct gpucap_walk *walk)
{
    struct gpucap_walk after = gpucap_walk_rare_step(*walk);
    if (!after.packet)
        return 0;
    walk->at = after.at;
    walk->end = after.end;
    walk->next = after.next;
    walk->type = after.type;
    return 1;
}

GPUCAP_STEP(gpucap_step_any)
{
    switch (walk->next) {
    case GPUCAP_NOTHING:
        return 0;
    case GPUCAP_ETHERNET:
        return gpucap_pass_typed(walk, 14, 12, 1);
    case GPUCAP_VLAN:
        return gpucap_pass_typed(walk, 4, 2, 1);
    case GPUCAP_IPV4:
        return gpucap_step_ipv4(walk, bytes, room);
    case GPUCAP_IPV6:
        return gpucap_step_ipv6(walk, bytes, room);
    case GPUCAP_EXTENSION:
        return gpucap_step_extension(walk, bytes, room);
    case GPUCAP_TCP:
        return gpucap_step_tcp(walk, bytes, room);
    case GPUCAP_UDP:
        return gpucap_step_udp(walk, bytes, room);
    default:
        return gpucap_step_rare(walk);
    }
}

/* Steps over the header at `walk->at`, and returns its kind. */
GPUCAP_INLINE uint32_t gpucap_step(struct gpucap_walk *walk)
{
    uint32_t kind = walk->next;
    return gpucap_step_any(walk, walk->packet + walk->at, walk->end - walk->at) ? kind
                                                                                : GPUCAP_NOTHING;
}

/* `link_type` is as gpucap_link_type gives it. */
GPUCAP_INLINE struct gpucap_walk gpucap_walk_start(OPEN_NET_GLOBAL const uint8_t *packet,
                                                   uint32_t size, uint32_t link_type)
{
    struct gpucap_walk walk = {packet, 0, size, gpucap_kind_of_link(link_type), 0, 0, 0, 0, 0};
    if (walk.next == GPUCAP_IPV4)
        gpucap_pass_to_ip(&walk, 0);
    return walk;
}

#endif
