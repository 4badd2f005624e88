#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "port/kernel/frame.h"
#include "port/kernel/kernel.h"

/* Packets turn to the overflow ring when 192 or more blocks of the main ring are unread, and come
 * back only while the two are being merged. So once it has been found empty, a smaller burst than
 * that is older than anything that it gets meanwhile. */
#define BURST 128
#define POLL_NS (2 * MS)
#define STATS_NS (50 * MS)
/* Beyond these, a stamp was made on the other side of a step of the wall clock, or is wrong. */
#define AHEAD_NS MS
#define BEHIND_NS SECOND

/* A ring, while the two are being merged. Times in this file are on the monotonic clock. */
struct cursor {
    struct ring *ring;
    bool has_packet; /* which has been read and not passed on; the next three describe it */
    struct pcap_pkthdr header;
    u_char *data; /* a copy, since the kernel may have its block back */
    bool is_outgoing;
    uint64_t time_ns; /* that packet's; with none, the ring has nothing older than this */
    uint32_t taken;
    uint64_t empty_ns; /* the kernel's count has shown that the ring has nothing older */
};

struct reception {
    struct kernel_port *kernel;
    struct rx_ring *rx_ring;
    struct cursor main;
    struct cursor overflow;
    enum direction direction;
    uint64_t overflowed_ns; /* when the overflow ring's count was last seen to rise */
    uint64_t now_ns;
    uint64_t last_ns;    /* of the latest packet */
    uint64_t horizon_ns; /* all that arrived before it has been taken */
};

/* Times never fall, though cores stamp a packet before they race for its place in the ring. A stamp
 * that cannot be right gets the earliest time that could, which harms no later packet. */
static uint64_t time_of(struct reception *reception, const struct ring *ring,
                        const struct pcap_pkthdr *header)
{
    uint64_t stamp_ns =
        (uint64_t)header->ts.tv_sec * SECOND + (uint64_t)header->ts.tv_usec * ring->fraction_ns;
    int64_t time_ns = (int64_t)(stamp_ns - reception->rx_ring->wall_offset);
    if (time_ns > (int64_t)(reception->now_ns + AHEAD_NS))
        reception->now_ns = clock_now();
    if (time_ns > (int64_t)(reception->now_ns + AHEAD_NS) ||
        time_ns < (int64_t)(reception->horizon_ns - BEHIND_NS))
        return MAX(reception->last_ns, reception->horizon_ns);
    return (uint64_t)MAX(time_ns, (int64_t)reception->last_ns);
}

/* libpcap could skip a direction, but a block of only such packets would pass for an empty ring. */
static void put(struct reception *reception, const struct pcap_pkthdr *header, const u_char *data,
                uint64_t time_ns, bool is_outgoing)
{
    reception->last_ns = MAX(reception->last_ns, time_ns);
    if (reception->direction == (is_outgoing ? DIRECTION_IN : DIRECTION_OUT))
        return;
    rx_ring_set_outgoing(reception->rx_ring, is_outgoing);
    struct packet packet = {data, header->caplen, header->len,
                            reception->last_ns + reception->rx_ring->wall_offset};
    rx_ring_put(reception->rx_ring, &packet, 1);
}

/* A ring that has failed counts as empty: its last block is still handed over after the timeout. */
static void note_failure(struct kernel_port *kernel, const struct ring *ring)
{
    if (!kernel->failed)
        TEXT_SET(kernel->failure, pcap_geterr(ring->handle));
    kernel->failed = true;
}

static bool was_sent(const struct ring *ring, const struct pcap_pkthdr *header, const u_char *data)
{
    return ring->has_direction && frame_is_outgoing(header, data, ring->fraction_ns);
}

static void take_packet(u_char *user, const struct pcap_pkthdr *header, const u_char *data)
{
    struct reception *reception = (struct reception *)user;
    const struct ring *ring = reception->main.ring;
    put(reception, header, data, time_of(reception, ring, header), was_sent(ring, header, data));
}

/* Returns whether there were packets. */
static bool read_main(struct reception *reception)
{
    struct ring *ring = reception->main.ring;
    uint64_t before_ns = reception->now_ns;
    int count = pcap_dispatch(ring->handle, BURST, take_packet, (u_char *)reception);
    if (count < 0)
        note_failure(reception->kernel, ring);
    if (count <= 0)
        reception->horizon_ns = MAX(reception->horizon_ns, before_ns - ring->handover_ns);
    return count > 0;
}

static void hold_packet(u_char *user, const struct pcap_pkthdr *header, const u_char *data)
{
    struct cursor *cursor = (struct cursor *)user;
    cursor->header = *header;
    memcpy(cursor->data, data, MIN(header->caplen, MAX_PACKET_BYTES));
    cursor->is_outgoing = was_sent(cursor->ring, header, data);
}

static void put_held(struct reception *reception, const struct cursor *cursor)
{
    put(reception, &cursor->header, cursor->data, cursor->time_ns, cursor->is_outgoing);
}

static void advance(struct reception *reception, struct cursor *cursor)
{
    uint64_t before_ns = reception->now_ns;
    int status = pcap_dispatch(cursor->ring->handle, 1, hold_packet, (u_char *)cursor);
    if (status < 0)
        note_failure(reception->kernel, cursor->ring);
    cursor->has_packet = status > 0;
    cursor->taken += cursor->has_packet;
    cursor->time_ns = cursor->has_packet
                          ? time_of(reception, cursor->ring, &cursor->header)
                          : MAX(before_ns - cursor->ring->handover_ns, cursor->empty_ns);
}

/* Whether the kernel has put packets there that have not been passed on, or may put the next there.
 */
static bool has_overflowed(struct reception *reception)
{
    struct rings *rings = &reception->kernel->rings;
    struct cursor *cursor = &reception->overflow;
    const struct pcap_stat *stats = &cursor->ring->stats;
    uint32_t before = stats->ps_recv;
    uint64_t returned = counter_get(&rings->returned);
    counter_add(&reception->kernel->missed, ring_count_missed(cursor->ring));
    if (stats->ps_recv != before) {
        reception->overflowed_ns = clock_now();
        counter_add(&rings->overflows, 1);
    }
    if (cursor->has_packet)
        return true;
    /* libpcap skips some packets that the kernel counts, such as outgoing ones on loopback. */
    if (cursor->time_ns > reception->overflowed_ns)
        cursor->taken = stats->ps_recv - stats->ps_drop;
    if (cursor->taken != stats->ps_recv - stats->ps_drop)
        return true;
    cursor->empty_ns = reception->now_ns - RING_SLACK_NS;
    return counter_get(&rings->overflows) != returned;
}

/* The kernel gives nothing more to a ring that was short of room, until a poll finds that it has.
 */
static void announce_room(const struct rings *rings)
{
    poll((struct pollfd[]){{.fd = pcap_fileno(rings->main.handle)},
                           {.fd = pcap_fileno(rings->overflow.handle)}},
         2, 0);
}

/* Passes on packets of both rings in time order. Returns whether there were any. */
static bool merge(struct reception *reception)
{
    struct cursor *main = &reception->main;
    struct cursor *overflow = &reception->overflow;
    if (!main->has_packet)
        advance(reception, main);
    if (!overflow->has_packet)
        advance(reception, overflow);
    unsigned count = 0;
    for (; count < BURST; count++) {
        struct cursor *oldest = overflow->time_ns < main->time_ns ? overflow : main;
        if (!oldest->has_packet)
            break;
        put_held(reception, oldest);
        advance(reception, oldest);
    }
    reception->horizon_ns = MAX(reception->horizon_ns, MIN(main->time_ns, overflow->time_ns));
    return count;
}

static void take_burst(struct reception *reception)
{
    struct cursor *main = &reception->main;
    struct pollfd ring = {.fd = -1, .events = POLLIN};
    bool moved;
    if (has_overflowed(reception)) {
        moved = merge(reception);
        announce_room(&reception->kernel->rings);
    } else {
        if (main->has_packet)
            put_held(reception, main);
        main->has_packet = false;
        moved = read_main(reception);
        ring.fd = pcap_get_selectable_fd(main->ring->handle);
    }
    reception->horizon_ns = MAX(reception->horizon_ns, reception->last_ns);
    if (!moved && !reception->kernel->port.use.spins) {
        struct timespec timeout =
            clock_timespec(MIN(POLL_NS, rx_ring_time_to_flush(reception->rx_ring)));
        ppoll(&ring, 1, &timeout, NULL);
    }
}

void kernel_receive(struct port *port, unsigned queue, struct rx_ring *rx_ring,
                    const atomic_bool *stop)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    struct rings *rings = &kernel->rings;
    struct reception reception = {
        .kernel = kernel,
        .rx_ring = rx_ring,
        .main = {&rings->main, .data = allocate(MAX_PACKET_BYTES)},
        .overflow = {&rings->overflow, .data = allocate(MAX_PACKET_BYTES)},
        .direction = port->settings->direction,
        .horizon_ns = counter_get(&rx_ring->watermark_ns)};
    uint64_t stop_ns = UINT64_MAX;
    uint64_t stats_ns = 0;
    (void)queue;

    while (reception.horizon_ns <= stop_ns) {
        bool ending = port_is_ending(port, stop);
        reception.now_ns = clock_now();
        if (ending)
            stop_ns = MIN(stop_ns, reception.now_ns);
        /* Or it would receive what it forwards, and forward that again. */
        if (port->forwarded_to)
            reception.direction = DIRECTION_IN;
        rx_ring_tick(rx_ring, reception.now_ns, reception.horizon_ns);
        take_burst(&reception);
        if (reception.now_ns - stats_ns > STATS_NS) {
            stats_ns = reception.now_ns;
            counter_add(&kernel->missed, ring_count_missed(&rings->main));
        }
    }
    counter_add(&kernel->missed,
                ring_count_missed(&rings->main) + ring_count_missed(&rings->overflow));
    fanout_group_end(&rings->group);
    free(reception.main.data);
    free(reception.overflow.data);
}
