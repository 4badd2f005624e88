/* One short line a packet. It shows numbers only, so nothing from a packet reaches the terminal. */
#include <net/ethernet.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "capture/summary.h"
#include "capture/write/format.h"

#define LINE_MAX_BYTES 256

struct line {
    char *text;
    size_t used;
};

#define PUT(line, ...)                                                                             \
    ((line)->used +=                                                                               \
     (size_t)snprintf((line)->text + (line)->used, LINE_MAX_BYTES - (line)->used, __VA_ARGS__))

static void put_ip(struct line *line, const struct summary *summary)
{
    static const char *const names[256] = {
        [IPPROTO_ICMP] = "ICMP", [IPPROTO_TCP] = "TCP",      [IPPROTO_UDP] = "UDP",
        [IPPROTO_GRE] = "GRE",   [IPPROTO_ESP] = "ESP",      [IPPROTO_AH] = "AH",
        [IPPROTO_SCTP] = "SCTP", [IPPROTO_ICMPV6] = "ICMP6", [IPPROTO_IGMP] = "IGMP",
    };
    for (size_t side = 0; side < 2; side++) {
        PUT(line, "%s%s",
            side                       ? " > "
            : summary->ip_version == 4 ? "IP "
                                       : "IP6 ",
            summary->addresses[side]);
        if (summary->has_ports)
            PUT(line, ".%u", summary->ports[side]);
    }
    if (names[summary->protocol])
        PUT(line, ": %s", names[summary->protocol]);
    else
        PUT(line, ": protocol %u", summary->protocol);
    if (summary->tcp_flags < 0)
        return;
    PUT(line, " [");
    for (int bit = 0; bit < 8; bit++)
        if (summary->tcp_flags >> bit & 1)
            PUT(line, "%c", "FSRP.UEW"[bit]);
    PUT(line, "]");
}

static void put_time(struct encoding *encoding, struct line *line, uint64_t time_ns)
{
    time_t second = (time_t)(time_ns / SECOND);
    struct tm local;
    if (second != encoding->shown_second || !encoding->shown_time[0]) {
        encoding->shown_second = second;
        strftime(encoding->shown_time, sizeof encoding->shown_time, "%T",
                 localtime_r(&second, &local));
    }
    PUT(line, "%s.%0*u ", encoding->shown_time, encoding->layout.nanoseconds ? 9 : 6,
        (unsigned)(time_ns % SECOND / (encoding->layout.nanoseconds ? 1 : US)));
}

static size_t rewrite(struct encoding *encoding, const struct record *record, uint8_t *to)
{
    const struct packet *packet = &record->packet;
    struct line line = {(char *)to, 0};
    struct summary summary;
    uint32_t link_type = encoding->supply.interfaces->items[record->interface].link.type;
    summary_of(packet->data, packet->size, link_type, &summary);
    put_time(encoding, &line, packet->time_ns);
    for (unsigned i = 0; i < summary.tag_count; i++)
        PUT(&line, "vlan %u, ", summary.vlans[i]);
    if (summary.ip_version)
        put_ip(&line, &summary);
    else if (summary.ether_type == ETHERTYPE_ARP)
        PUT(&line, "ARP");
    else if (summary.ether_type)
        PUT(&line, "ethertype 0x%04x", summary.ether_type);
    else
        PUT(&line, "link type %u", link_type);
    PUT(&line, ", length %u\n", packet->wire_length);
    return line.used;
}

static size_t record_size(const uint8_t *at)
{
    return (size_t)((const uint8_t *)rawmemchr(at, '\n') - at) + 1;
}

const struct format format_text = {&coding_pcapng, record_size, .rewrite = rewrite};
