/* Replaces IP and MAC addresses with pseudonyms, and keeps only the headers that it has rewritten.
 * IP addresses that share a prefix get pseudonyms that share one as long, and a key always gives
 * the same.
 *
 *     head -c 16 /dev/urandom > key.bin
 *     gpucap -r day.pcap --kernel anonymize.c --load-buffer key=key.bin --parallel -w shared.pcap
 *
 * A packet ends with its outermost IP header and the TCP or UDP header in that. Options and
 * extension headers that could hold an address are blanked. With a key of zeros, or on a link type
 * whose header it cannot rewrite, nothing is kept and an assert fails.
 *
 * --define KEEP_PAYLOADS=1 also keeps TCP and UDP payloads, with whatever addresses they hold, but
 * for later fragments and the tunnels that the parser knows.
 *
 * Events carry the real addresses: do not share them with the capture. */
#include <OpenNetK/Kernel.h>
#include <gpucap/parse.h>
#include <gpucap/pseudonym.h>

#ifdef GPUCAP_READONLY
#error "with readonly, the real addresses would be written"
#endif

#ifndef KEEP_PAYLOADS
#define KEEP_PAYLOADS 0
#endif

#define IPV6_HOP_BY_HOP 0
#define IPV6_FRAGMENT 44
#define IPV6_JUMBO_OPTION 0xc204 /* its type and length */

enum {
    OPTION_END = 0,
    OPTION_NOP = 1,
    OPTION_MSS = 2,
    OPTION_WINDOW_SCALE = 3,
    OPTION_SACK_PERMITTED = 4,
    OPTION_SACK = 5,
    OPTION_TIMESTAMPS = 8,
};

OPEN_NET_DEVICE void fill(OPEN_NET_GLOBAL uint8_t *bytes, uint32_t size, uint8_t value)
{
    for (uint32_t at = 0; at < size; at++)
        bytes[at] = value;
}

OPEN_NET_DEVICE void write_16(OPEN_NET_GLOBAL uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

/* In ones' complement, as checksums add. */
OPEN_NET_DEVICE uint32_t sum_of(OPEN_NET_GLOBAL const uint8_t *bytes, uint32_t size)
{
    uint64_t sum = 0;
    for (uint32_t at = 0; at < size; at++)
        sum += (uint32_t)bytes[at] << (at % 2 ? 0 : 8);
    return (uint32_t)(sum % 0xffff);
}

/* Checksums are worked out afresh from what is kept. A mended one would give away the sum of what
 * was left out, and one that was left to the NIC the sum of the real addresses. */
OPEN_NET_DEVICE void set_checksum(OPEN_NET_GLOBAL uint8_t *field, OPEN_NET_GLOBAL uint8_t *bytes,
                                  uint32_t size, uint32_t pseudo_header, uint32_t for_zero)
{
    write_16(field, 0);
    uint32_t sum = (sum_of(bytes, size) + pseudo_header) % 0xffff;
    write_16(field, sum ? 0xffff - sum : for_zero);
}

/* Linux gives 8 bytes, which on a tunnel's interface hold an IP address. */
OPEN_NET_DEVICE void rewrite_cooked_address(OPEN_NET_GLOBAL const uint64_t *key,
                                            OPEN_NET_GLOBAL uint8_t *address, uint32_t size)
{
    uint32_t kept = size == 6 ? 6 : 0;
    if (kept)
        gpucap_pseudonymize_mac(key, address);
    fill(address + kept, 8 - kept, 0);
}

/* Returns the sum of the new addresses. */
OPEN_NET_DEVICE uint32_t rewrite_ip(OPEN_NET_GLOBAL const uint64_t *key,
                                    OPEN_NET_GLOBAL uint8_t *header, uint32_t size, int is_ipv4)
{
    OPEN_NET_GLOBAL uint8_t *source = header + (is_ipv4 ? 12 : 8);
    uint32_t address_size = is_ipv4 ? 4 : 16;
    gpucap_pseudonymize_ip(key, source, address_size);
    gpucap_pseudonymize_ip(key, source + address_size, address_size);
    if (is_ipv4) {
        fill(header + 20, size - 20, OPTION_END);
        set_checksum(header + 10, header, size, 0, 0);
    }
    return sum_of(source, 2 * address_size);
}

/* What a reader needs in order to go on stays: the sizes, and a fragment's place. */
OPEN_NET_DEVICE void blank_extension(OPEN_NET_GLOBAL uint8_t *header, uint32_t size,
                                     uint32_t protocol)
{
    int is_jumbo = protocol == IPV6_HOP_BY_HOP && gpucap_read_16(header + 2) == IPV6_JUMBO_OPTION;
    uint32_t kept = is_jumbo || protocol == IPV6_FRAGMENT ? 8 : 2;
    fill(header + kept, size - kept, 0);
}

OPEN_NET_DEVICE int holds_no_address(uint32_t option, uint32_t size)
{
    return (option == OPTION_MSS && size == 4) || (option == OPTION_WINDOW_SCALE && size == 3) ||
           (option == OPTION_SACK_PERMITTED && size == 2) ||
           (option == OPTION_SACK && size % 8 == 2) || (option == OPTION_TIMESTAMPS && size == 10);
}

/* Multipath TCP, and proxies, put addresses there. */
OPEN_NET_DEVICE void blank_tcp_options(OPEN_NET_GLOBAL uint8_t *header, uint32_t end)
{
    uint32_t at = 20;
    while (at < end && header[at] != OPTION_END) {
        if (header[at] == OPTION_NOP) {
            at++;
            continue;
        }
        uint32_t size = at + 1 < end ? header[at + 1] : 0;
        if (size < 2 || size > end - at)
            break;
        if (!holds_no_address(header[at], size))
            fill(header + at, size, OPTION_NOP);
        at += size;
    }
    fill(header + at, end - at, OPTION_END);
}

/* The walk has just passed the header. Returns where the packet is to end. */
OPEN_NET_DEVICE uint32_t rewrite_transport(OPEN_NET_GLOBAL uint8_t *packet, uint32_t start,
                                           const struct gpucap_walk *walk, int is_tcp,
                                           uint32_t addresses)
{
    OPEN_NET_GLOBAL uint8_t *header = packet + start;
    uint32_t end = (KEEP_PAYLOADS) && walk->next == GPUCAP_NOTHING ? walk->end : walk->at;
    uint32_t pseudo_header = addresses + walk->protocol + (walk->ip_end - start);
    if (is_tcp) {
        blank_tcp_options(header, walk->at - start);
        set_checksum(header + 16, header, end - start, pseudo_header, 0);
    } else if (gpucap_read_16(header + 6)) { /* 0 is no checksum */
        set_checksum(header + 6, header, end - start, pseudo_header, 0xffff);
    }
    return end;
}

/* Returns how many bytes may be kept. It ends at any kind of header that it does not name. */
OPEN_NET_DEVICE uint32_t rewrite(OPEN_NET_GLOBAL const uint64_t *key,
                                 OPEN_NET_GLOBAL uint8_t *packet, uint32_t size, uint32_t link_type)
{
    struct gpucap_walk walk = gpucap_walk_start(packet, size, link_type);
    uint32_t addresses = 0;
    for (int depth = 0; depth < GPUCAP_MAX_HEADERS; depth++) {
        uint32_t start = walk.at;
        uint32_t protocol = walk.protocol;
        OPEN_NET_GLOBAL uint8_t *header = packet + start;
        if (walk.ip_version && walk.next != GPUCAP_EXTENSION && walk.next != GPUCAP_TCP &&
            walk.next != GPUCAP_UDP)
            break;
        uint32_t kind = gpucap_step(&walk);
        switch (kind) {
        case GPUCAP_LOOPBACK:
        case GPUCAP_VLAN:
        case GPUCAP_SNAP:
        case GPUCAP_PPPOE:
        case GPUCAP_PPP:
        case GPUCAP_MPLS:
        case GPUCAP_HDLC:
        case GPUCAP_VN_TAG:
        case GPUCAP_E_TAG:
        case GPUCAP_ARISTA_STAMP:
        case GPUCAP_CISCO_STAMP:
        case GPUCAP_TRUSTSEC:
        case GPUCAP_FABRICPATH:
        case GPUCAP_PBB:
            break;
        case GPUCAP_MACSEC: /* the longer form names the sender */
            if (walk.at - start > 8)
                gpucap_pseudonymize_mac(key, header + 6);
            break;
        case GPUCAP_NSH: /* its context can hold anything */
            fill(header + 8, walk.at - start - 8, 0);
            break;
        case GPUCAP_ETHERNET:
            gpucap_pseudonymize_mac(key, header);
            gpucap_pseudonymize_mac(key, header + 6);
            break;
        case GPUCAP_COOKED:
            rewrite_cooked_address(key, header + 6, gpucap_read_16(header + 4));
            break;
        case GPUCAP_COOKED_2:
            rewrite_cooked_address(key, header + 12, header[11]);
            break;
        case GPUCAP_CONTROL_WORD: /* or the start of a MAC address */
            fill(header, 4, 0);
            break;
        case GPUCAP_IPV4:
        case GPUCAP_IPV6:
            addresses = rewrite_ip(key, header, walk.at - start, kind == GPUCAP_IPV4);
            break;
        case GPUCAP_EXTENSION:
            blank_extension(header, walk.at - start, protocol);
            break;
        case GPUCAP_TCP:
        case GPUCAP_UDP:
            return rewrite_transport(packet, start, &walk, kind == GPUCAP_TCP, addresses);
        default:
            return start;
        }
    }
    return walk.at;
}

/* Other links have addresses and names in headers of their own. */
OPEN_NET_DEVICE int can_rewrite(uint32_t link_type)
{
    uint32_t kind = gpucap_kind_of_link(link_type);
    return kind == GPUCAP_ETHERNET || kind == GPUCAP_IPV4 || kind == GPUCAP_LOOPBACK ||
           kind == GPUCAP_COOKED || kind == GPUCAP_COOKED_2 || kind == GPUCAP_PPP ||
           kind == GPUCAP_HDLC;
}

OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader,
                            OPEN_NET_GLOBAL const uint64_t *key)
{
    GPUCAP_STATIC_ASSERT(GPUCAP_BUFFER_BYTES(key) == 16, "the key has 16 bytes");
    OPEN_NET_KERNEL_BEGIN
    OPEN_NET_GLOBAL uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    uint32_t link_type = gpucap_link_type(lBase);
    int has_key = key[0] || key[1];
    OPEN_NET_ASSERT(has_key);
    OPEN_NET_ASSERT(can_rewrite(link_type));
    if (!has_key)
        return;

    uint32_t size = gpucap_trusted_size(packet, lPacketInfo->mSize_byte,
                                        gpucap_wire_length(lBase, lPacketInfo), link_type);
    lPacketInfo->mSize_byte = rewrite(key, packet, size, link_type);
    if (lPacketInfo->mSize_byte)
        lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1 << ADAPTER_INDEX;
    OPEN_NET_KERNEL_END
}
