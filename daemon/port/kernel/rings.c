#include "port/kernel/rings.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "block/link.h"
#include "port/device.h"

/* libpcap makes blocks of 256 KiB, and rollover fills three quarters of a ring. */
#define MAIN_BYTES (64 * MIB)
#define PROMPT_TIMEOUT_MS 1
#define RELAXED_TIMEOUT_MS 30
/* It holds 9 s. tcpdump's ring holds 8 s, or 2 MiB. */
#define OVERFLOW_BYTES (48 * MIB)
#define OVERFLOW_TIMEOUT_MS 64
#define PROBE_BYTES MIB
/* Too large for a length and too small for an EtherType, so no packet has it. */
#define NO_PROTOCOL (ETH_P_802_3_MIN - 1)
#define RETURN_NS (250 * MS)

struct ring_settings {
    size_t size_bytes;
    int timeout_ms;
    bool promiscuous;
    int protocol; /* 0 is all of them */
    bool warns;
};

static int explain(pcap_t *handle, int status, struct error *error)
{
    if (status == PCAP_ERROR_NO_SUCH_DEVICE)
        return fail(error, "no such device; -D lists them");
    if (status == PCAP_ERROR_PERM_DENIED)
        return fail(error, "no permission to capture; it takes root or CAP_NET_RAW");
    return fail(error, "%s", status == PCAP_ERROR ? pcap_geterr(handle) : pcap_statustostr(status));
}

/* On failure too, the caller closes it. */
static int ring_open(struct ring *ring, const struct port_settings *port,
                     struct ring_settings settings, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    pcap_t *handle = ring->handle = pcap_create(port->device, cause);
    if (!handle)
        return fail(error, "%s", cause);
    pcap_set_snaplen(handle, MAX_PACKET_BYTES);
    pcap_set_promisc(handle, settings.promiscuous);
    pcap_set_protocol_linux(handle, settings.protocol);
    pcap_set_timeout(handle, settings.timeout_ms);
    pcap_set_buffer_size(handle, (int)settings.size_bytes);
    pcap_set_tstamp_precision(handle, PCAP_TSTAMP_PRECISION_NANO);
    int status = pcap_activate(handle);
    if (status < 0)
        return explain(handle, status, error);
    if (status > 0 && status != PCAP_WARNING_PROMISC_NOTSUP && settings.warns)
        log_warning("%s: %s", port->name, pcap_geterr(handle));
    if (port->dlt == DLT_OF_DEVICE && strcmp(port->device, DEVICE_ANY) == 0)
        pcap_set_datalink(handle, DLT_LINUX_SLL2);
    if (port->dlt != DLT_OF_DEVICE && pcap_set_datalink(handle, port->dlt))
        return fail_usage(error, "%s; -L lists those that are", pcap_geterr(handle));
    int version = 0;
    ring->has_direction = !getsockopt(pcap_fileno(handle), SOL_PACKET, PACKET_VERSION, &version,
                                      &(socklen_t){sizeof version}) &&
                          version == TPACKET_V3;
    if (port->direction != DIRECTION_BOTH && !ring->has_direction)
        return fail_usage(error, "its packets have no direction, so -Q cannot choose one");
    ring->handover_ns = 2 * MS * (uint64_t)settings.timeout_ms + RING_SLACK_NS;
    ring->fraction_ns = pcap_get_tstamp_precision(handle) == PCAP_TSTAMP_PRECISION_NANO ? 1 : US;
    return pcap_setnonblock(handle, 1, cause) ? fail(error, "%s", cause) : 0;
}

static void ring_close(struct ring *ring)
{
    if (ring->handle)
        pcap_close(ring->handle);
    *ring = (struct ring){0};
}

static const struct ring_settings probe = {.size_bytes = PROBE_BYTES,
                                           .timeout_ms = RELAXED_TIMEOUT_MS};

int rings_probe(const struct port_settings *port, struct source *source, struct error *error)
{
    struct ring ring = {0};
    bool failed =
        ring_open(&ring, port, probe, error) || link_of_handle(ring.handle, &source->link, error);
    source->has_direction = ring.has_direction;
    ring_close(&ring);
    return failed ? -1 : 0;
}

int rings_list_dlts(const struct port_settings *port, int **dlts, struct error *error)
{
    struct ring ring = {0};
    int count = ring_open(&ring, port, probe, error);
    if (count == 0 && (count = pcap_list_datalinks(ring.handle, dlts)) < 0)
        count = fail(error, "%s", pcap_geterr(ring.handle));
    ring_close(&ring);
    return count;
}

static void add_overflow(struct rings *rings, const struct port *port)
{
    struct error error;
    struct sockaddr_ll address = {0};
    struct ring_settings settings = {OVERFLOW_BYTES, OVERFLOW_TIMEOUT_MS, .protocol = NO_PROTOCOL};
    /* libpcap also has devices, such as usbmon, that are no packet sockets. */
    if (getsockname(pcap_fileno(rings->main.handle), (struct sockaddr *)&address,
                    &(socklen_t){sizeof address}) ||
        address.sll_family != AF_PACKET)
        return;
    if (ring_open(&rings->overflow, port->settings, settings, &error) == 0 &&
        fanout_group_open(&rings->group, pcap_fileno(rings->main.handle),
                          pcap_fileno(rings->overflow.handle), &address, &error) == 0)
        return;
    ring_close(&rings->overflow);
    log_warning("%s: has no overflow ring, so a short pause may miss packets: %s",
                port->settings->name, error.text);
}

int rings_open(struct rings *rings, const struct port *port, struct error *error)
{
    struct link link;
    struct ring_settings settings = {MAX(MAIN_BYTES, port->settings->ring_bytes),
                                     port->use.prompt ? PROMPT_TIMEOUT_MS : RELAXED_TIMEOUT_MS,
                                     port->settings->promiscuous, .warns = true};
    if (ring_open(&rings->main, port->settings, settings, error) ||
        link_of_handle(rings->main.handle, &link, error))
        return -1;
    if (link.type != port->source.link.type)
        return fail(error, "its link type is now %s, not %s, and only a restart can change that",
                    link_name(&link), link_name(&port->source.link));
    add_overflow(rings, port);
    return 0;
}

void rings_tend(struct rings *rings)
{
    uint64_t overflows = counter_get(&rings->overflows);
    if (overflows == counter_get(&rings->returned) || clock_now() < rings->return_ns)
        return;
    fanout_group_return_to_main(&rings->group);
    counter_set(&rings->returned, overflows);
    rings->return_ns = clock_now() + RETURN_NS;
}

void rings_close(struct rings *rings)
{
    fanout_group_close(&rings->group);
    counter_set(&rings->returned, counter_get(&rings->overflows));
    ring_close(&rings->overflow);
    ring_close(&rings->main);
}

uint64_t ring_count_missed(struct ring *ring)
{
    struct pcap_stat stats;
    if (!ring->handle || pcap_stats(ring->handle, &stats))
        return 0;
    /* libpcap's totals wrap at 32 bits; their differences are right. The interface's own total
     * falls to 0 when it is deleted. */
    uint64_t missed = stats.ps_drop - ring->stats.ps_drop;
    missed += (uint64_t)MAX((int32_t)(stats.ps_ifdrop - ring->stats.ps_ifdrop), 0);
    ring->stats = stats;
    return missed;
}
