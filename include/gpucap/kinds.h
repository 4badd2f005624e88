/* The kinds of header that the parser knows, and the numbers by which other headers name them.
 * <gpucap/headers.h> includes this. */
#ifndef GPUCAP_KINDS_H
#define GPUCAP_KINDS_H

#include <gpucap/backend.h>

enum gpucap_kind {
    GPUCAP_NOTHING,
    GPUCAP_ETHERNET,
    GPUCAP_LOOPBACK,
    GPUCAP_COOKED,
    GPUCAP_COOKED_2,
    GPUCAP_VLAN,
    GPUCAP_SNAP,
    GPUCAP_PPPOE,
    GPUCAP_PPP,
    GPUCAP_MPLS,
    GPUCAP_CONTROL_WORD,
    GPUCAP_IPV4,
    GPUCAP_IPV6,
    GPUCAP_EXTENSION, /* of IPv6, or AH */
    GPUCAP_TCP,
    GPUCAP_UDP,
    GPUCAP_GRE,
    GPUCAP_ERSPAN,
    GPUCAP_VXLAN,
    GPUCAP_VXLAN_GPE,
    GPUCAP_GENEVE,
    GPUCAP_GTP,
    GPUCAP_NFLOG,
    GPUCAP_RADIOTAP,
    GPUCAP_PPI,
    GPUCAP_PKTAP,
    GPUCAP_ERF,
    GPUCAP_HDLC, /* Cisco's */
    GPUCAP_WLAN, /* an 802.11 data frame */
    GPUCAP_WLAN_IN_CAPWAP,
    GPUCAP_VN_TAG,
    GPUCAP_E_TAG,
    GPUCAP_ARISTA_STAMP,
    GPUCAP_CISCO_STAMP,
    GPUCAP_TRUSTSEC,
    GPUCAP_FABRICPATH,
    GPUCAP_PBB,
    GPUCAP_MACSEC,
    GPUCAP_NSH,
    GPUCAP_ETHERIP,
    GPUCAP_WCCP,
    GPUCAP_L2TP,
    GPUCAP_L2TP_IN_IP,
    GPUCAP_CAPWAP,
    GPUCAP_TZSP,
    GPUCAP_HP_ERM,
    GPUCAP_TEREDO,
    GPUCAP_TRUSTSEC_IN_GRE, /* which has its type first */
};

/* Each table gives ROW a number and the kind that it stands for. */

/* GPUCAP_IPV4 stands for either version. PPI and PKTAP also give raw IP as 12 or 14. */
#define GPUCAP_LINK_TYPES(ROW)                                                                     \
    ROW(1, GPUCAP_ETHERNET)                                                                        \
    ROW(0, GPUCAP_LOOPBACK)                                                                        \
    ROW(9, GPUCAP_PPP)                                                                             \
    ROW(12, GPUCAP_IPV4)                                                                           \
    ROW(14, GPUCAP_IPV4)                                                                           \
    ROW(50, GPUCAP_PPP)                                                                            \
    ROW(101, GPUCAP_IPV4)                                                                          \
    ROW(104, GPUCAP_HDLC)                                                                          \
    ROW(105, GPUCAP_WLAN)                                                                          \
    ROW(108, GPUCAP_LOOPBACK)                                                                      \
    ROW(113, GPUCAP_COOKED)                                                                        \
    ROW(127, GPUCAP_RADIOTAP)                                                                      \
    ROW(192, GPUCAP_PPI)                                                                           \
    ROW(197, GPUCAP_ERF)                                                                           \
    ROW(228, GPUCAP_IPV4)                                                                          \
    ROW(229, GPUCAP_IPV4)                                                                          \
    ROW(239, GPUCAP_NFLOG)                                                                         \
    ROW(258, GPUCAP_PKTAP)                                                                         \
    ROW(276, GPUCAP_COOKED_2)

#define GPUCAP_ETHERNET_TYPES(ROW)                                                                 \
    ROW(0x0800, GPUCAP_IPV4)                                                                       \
    ROW(0x86dd, GPUCAP_IPV6)                                                                       \
    ROW(0x8100, GPUCAP_VLAN)                                                                       \
    ROW(0x88a8, GPUCAP_VLAN)                                                                       \
    ROW(0x9100, GPUCAP_VLAN)                                                                       \
    ROW(0x8847, GPUCAP_MPLS)                                                                       \
    ROW(0x8848, GPUCAP_MPLS)                                                                       \
    ROW(0x8864, GPUCAP_PPPOE)                                                                      \
    ROW(0x6558, GPUCAP_ETHERNET)                                                                   \
    ROW(0x880b, GPUCAP_PPP)                                                                        \
    ROW(0x88e5, GPUCAP_MACSEC)                                                                     \
    ROW(0x88e7, GPUCAP_PBB)                                                                        \
    ROW(0x8903, GPUCAP_FABRICPATH)                                                                 \
    ROW(0x8909, GPUCAP_TRUSTSEC)                                                                   \
    ROW(0x8926, GPUCAP_VN_TAG)                                                                     \
    ROW(0x893f, GPUCAP_E_TAG)                                                                      \
    ROW(0x894f, GPUCAP_NSH)                                                                        \
    ROW(0x8988, GPUCAP_CISCO_STAMP)                                                                \
    ROW(0xd28b, GPUCAP_ARISTA_STAMP)

#define GPUCAP_IP_PROTOCOLS(ROW)                                                                   \
    ROW(6, GPUCAP_TCP)                                                                             \
    ROW(17, GPUCAP_UDP)                                                                            \
    ROW(4, GPUCAP_IPV4)                                                                            \
    ROW(41, GPUCAP_IPV6)                                                                           \
    ROW(47, GPUCAP_GRE)                                                                            \
    ROW(51, GPUCAP_EXTENSION)                                                                      \
    ROW(97, GPUCAP_ETHERIP)                                                                        \
    ROW(115, GPUCAP_L2TP_IN_IP)                                                                    \
    ROW(137, GPUCAP_MPLS)                                                                          \
    ROW(143, GPUCAP_ETHERNET)                                                                      \
    ROW(145, GPUCAP_NSH)

/* For VXLAN-GPE and NSH. */
#define GPUCAP_NEXT_PROTOCOLS(ROW)                                                                 \
    ROW(1, GPUCAP_IPV4)                                                                            \
    ROW(2, GPUCAP_IPV6)                                                                            \
    ROW(3, GPUCAP_ETHERNET)                                                                        \
    ROW(4, GPUCAP_NSH)                                                                             \
    ROW(5, GPUCAP_MPLS)

#define GPUCAP_UDP_PORTS(ROW)                                                                      \
    ROW(1701, GPUCAP_L2TP)                                                                         \
    ROW(2152, GPUCAP_GTP)                                                                          \
    ROW(3544, GPUCAP_TEREDO)                                                                       \
    ROW(4754, GPUCAP_GRE)                                                                          \
    ROW(4789, GPUCAP_VXLAN)                                                                        \
    ROW(4790, GPUCAP_VXLAN_GPE)                                                                    \
    ROW(5247, GPUCAP_CAPWAP)                                                                       \
    ROW(6081, GPUCAP_GENEVE)                                                                       \
    ROW(6635, GPUCAP_MPLS)                                                                         \
    ROW(8472, GPUCAP_VXLAN)                                                                        \
    ROW(37008, GPUCAP_TZSP)

/* gpucap defines this for all that it compiles, from the setting tunnel_ports. */
#ifndef GPUCAP_MORE_UDP_PORTS
#define GPUCAP_MORE_UDP_PORTS(ROW)
#endif

#define GPUCAP_LOOK_UP(key, kind) number == (key) ? (uint32_t)(kind):
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define GPUCAP_LAST_BITS(key, kind) ((uint64_t)1 << (key) % 64) |

GPUCAP_OUTLINED uint32_t gpucap_look_up_link(uint32_t number)
{
    return GPUCAP_LINK_TYPES(GPUCAP_LOOK_UP) GPUCAP_NOTHING;
}

GPUCAP_OUTLINED uint32_t gpucap_look_up_type(uint32_t number)
{
    return GPUCAP_ETHERNET_TYPES(GPUCAP_LOOK_UP) GPUCAP_NOTHING;
}

GPUCAP_OUTLINED uint32_t gpucap_look_up_protocol(uint32_t number, uint32_t ip_version)
{
    if (ip_version == 6 && (number == 0 || number == 43 || number == 44 || number == 60))
        return GPUCAP_EXTENSION;
    return GPUCAP_IP_PROTOCOLS(GPUCAP_LOOK_UP) GPUCAP_NOTHING;
}

GPUCAP_OUTLINED uint32_t gpucap_look_up_port(uint32_t number)
{
    return GPUCAP_MORE_UDP_PORTS(GPUCAP_LOOK_UP) GPUCAP_UDP_PORTS(GPUCAP_LOOK_UP) GPUCAP_NOTHING;
}

/* These spare most packets the call. */
GPUCAP_INLINE uint32_t gpucap_kind_of_link(uint32_t number)
{
    return number == 1 ? (uint32_t)GPUCAP_ETHERNET : gpucap_look_up_link(number);
}

GPUCAP_INLINE uint32_t gpucap_kind_of_type(uint32_t number)
{
    return GPUCAP_LOOK_UP(0x0800, GPUCAP_IPV4) GPUCAP_LOOK_UP(0x86dd, GPUCAP_IPV6)
        GPUCAP_LOOK_UP(0x8100, GPUCAP_VLAN) gpucap_look_up_type(number);
}

GPUCAP_INLINE uint32_t gpucap_kind_of_protocol(uint32_t number, uint32_t ip_version)
{
    return GPUCAP_LOOK_UP(6, GPUCAP_TCP) GPUCAP_LOOK_UP(17, GPUCAP_UDP)
        gpucap_look_up_protocol(number, ip_version);
}

GPUCAP_INLINE uint32_t gpucap_kind_of_next_protocol(uint32_t number)
{
    return GPUCAP_NEXT_PROTOCOLS(GPUCAP_LOOK_UP) GPUCAP_NOTHING;
}

#ifdef GPUCAP_HOST
/* gpucap's own programs were built before they had their settings. */
uint32_t gpucap_kind_of_more_ports(uint32_t number);
#endif

GPUCAP_INLINE uint32_t gpucap_kind_of_port(uint32_t number)
{
#ifdef GPUCAP_HOST
    uint32_t kind = gpucap_kind_of_more_ports(number);
    if (kind)
        return kind;
#endif
    uint64_t endings = GPUCAP_MORE_UDP_PORTS(GPUCAP_LAST_BITS) GPUCAP_UDP_PORTS(GPUCAP_LAST_BITS) 0;
    return endings >> number % 64 & 1 ? gpucap_look_up_port(number) : (uint32_t)GPUCAP_NOTHING;
}

/* Some tunnels answer from their port, to any other. MPLS and Teredo have no header by which to
 * tell them from DNS or QUIC whose client happens to have their port. */
GPUCAP_INLINE uint32_t gpucap_kind_of_ports(uint32_t source, uint32_t destination)
{
    uint32_t kind = gpucap_kind_of_port(destination);
    uint32_t other = source;
    if (!kind) {
        kind = gpucap_kind_of_port(source);
        other = destination;
        if (kind != GPUCAP_GTP && kind != GPUCAP_L2TP && kind != GPUCAP_CAPWAP &&
            kind != GPUCAP_TEREDO)
            return GPUCAP_NOTHING;
    }
    int has_no_header = kind == GPUCAP_MPLS || kind == GPUCAP_TEREDO;
    return has_no_header && (other == 53 || other == 443) ? (uint32_t)GPUCAP_NOTHING : kind;
}

#endif
