#include <string.h>

#include <rte_ethdev.h>
#include <rte_mbuf_dyn.h>

#include "base/clock.h"
#include "base/no_fork.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/eal.h"
#include "port/dpdk/nic_clock.h"

#define BURST 64
#define STRIPPED (RTE_MBUF_F_RX_VLAN_STRIPPED | RTE_MBUF_F_RX_QINQ_STRIPPED)
#define ADDRESSES_BYTES (2 * (size_t)RTE_ETHER_ADDR_LEN)
/* How long a stop goes on emptying a ring that traffic keeps filling. */
#define DRAIN_NS (100 * MS)
/* From a NIC's stamp until the packet shows in the ring. */
#define NIC_DELAY_NS (100 * US)
/* Each wake-up costs up to 20 microseconds, so more queues sleep longer to idle as cheaply. */
#define SLEEP_LEAST_NS (800 * US)
#define SLEEP_PER_QUEUE_NS (500 * US)
#define SLEEP_MOST_NS (4 * MS)
/* The smallest frame, with its preamble and gap. */
#define SMALLEST_FRAME_BITS (84 * 8)
/* A thread could not keep up with frames that came faster, however soon it woke. */
#define FASTEST_FRAME_NS 40

struct reception {
    struct dpdk_port *dpdk;
    struct rx_ring *rx_ring;
    struct nic_clock clock;
    bool nic_stamps;
    uint64_t last_ns; /* the latest stamp given, on the monotonic clock */
    uint8_t frame[MAX_PACKET_BYTES];
};

static uint8_t *put_tag(uint8_t *to, uint16_t type, uint16_t tag)
{
    rte_be16_t words[] = {rte_cpu_to_be_16(type), rte_cpu_to_be_16(tag)};
    return mempcpy(to, words, sizeof words);
}

/* Makes one piece of a chained frame, with any tags back where they were on the wire. */
static struct packet rebuild(struct reception *reception, const struct rte_mbuf *mbuf)
{
    uint8_t tags[2 * RTE_VLAN_HLEN];
    uint8_t *tags_end = tags;
    if (mbuf->ol_flags & RTE_MBUF_F_RX_QINQ_STRIPPED)
        tags_end = put_tag(tags_end, RTE_ETHER_TYPE_QINQ, mbuf->vlan_tci_outer);
    if (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED)
        tags_end = put_tag(tags_end, RTE_ETHER_TYPE_VLAN, mbuf->vlan_tci);
    uint32_t tags_size = (uint32_t)(tags_end - tags);
    uint32_t size = mbuf->pkt_len + tags_size;
    /* The rx ring counts a frame that is too long without reading it. */
    if (size <= MAX_PACKET_BYTES) {
        uint8_t *to = reception->frame + tags_size;
        for (; mbuf; mbuf = mbuf->next)
            to = mempcpy(to, rte_pktmbuf_mtod(mbuf, void *),
                         MIN(mbuf->data_len, reception->frame + size - to));
        memmove(reception->frame, reception->frame + tags_size, ADDRESSES_BYTES);
        memcpy(reception->frame + ADDRESSES_BYTES, tags, tags_size);
    }
    return (struct packet){reception->frame, size, size, 0};
}

static uint64_t nic_stamp(struct reception *reception, const struct rte_mbuf *mbuf, uint64_t now_ns)
{
    const struct dpdk_port *dpdk = reception->dpdk;
    uint64_t time_ns = now_ns;
    if (mbuf->ol_flags & dpdk->stamp_flag)
        time_ns = nic_clock_convert(
            &reception->clock, *RTE_MBUF_DYNFIELD(mbuf, dpdk->stamp_offset, rte_mbuf_timestamp_t *),
            now_ns);
    reception->last_ns = MAX(reception->last_ns, time_ns);
    return reception->last_ns;
}

/* Whether it can go back to that pool as it is. */
static bool is_plain(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
    return mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf) && rte_mbuf_refcnt_read(mbuf) == 1 &&
           mbuf->pool == pool;
}

static void take_burst(struct reception *reception, struct rte_mbuf *mbufs[], unsigned count,
                       uint64_t now_ns)
{
    struct rx_ring *rx_ring = reception->rx_ring;
    bool nic_stamps = reception->nic_stamps;
    uint64_t wall_offset = rx_ring->wall_offset;
    struct packet packets[BURST];
    size_t waiting = 0;
    bool are_plain = true;
    for (unsigned i = 0; i < count; i++)
        rte_prefetch1(mbufs[i]);
    for (unsigned i = 0; i < count; i++) {
        const struct rte_mbuf *mbuf = mbufs[i];
        uint64_t time_ns = wall_offset + (nic_stamps ? nic_stamp(reception, mbuf, now_ns) : now_ns);
        are_plain &= is_plain(mbuf, mbufs[0]->pool);
        if (likely(mbuf->nb_segs == 1 && !(mbuf->ol_flags & STRIPPED))) {
            const uint8_t *data = rte_pktmbuf_mtod(mbuf, const uint8_t *);
            packets[waiting++] = (struct packet){data, mbuf->data_len, mbuf->data_len, time_ns};
            continue;
        }
        packets[waiting] = rebuild(reception, mbuf);
        packets[waiting].time_ns = time_ns;
        rx_ring_put(rx_ring, packets, waiting + 1);
        waiting = 0;
    }
    rx_ring_put(rx_ring, packets, waiting);
    /* Drivers leave an mbuf's second line alone, but the general way to free it reads that. */
    if (likely(are_plain))
        rte_mempool_put_bulk(mbufs[0]->pool, (void **)mbufs, count);
    else
        rte_pktmbuf_free_bulk(mbufs, count);
}

/* Without a way to read the NIC's clock its stamps cannot be placed, and the host's are used. */
static void follow_nic_clock(struct reception *reception)
{
    uint64_t ticks;
    uint64_t before_ns = clock_now();
    reception->nic_stamps = rte_eth_read_clock(reception->dpdk->id, &ticks) == 0;
    if (reception->nic_stamps)
        nic_clock_sample(&reception->clock, ticks, before_ns, clock_now());
}

uint64_t dpdk_longest_sleep(unsigned queue_count, unsigned ring_frames, unsigned link_mbps)
{
    uint64_t sleep_ns = MIN(SLEEP_MOST_NS, MAX(SLEEP_LEAST_NS, queue_count * SLEEP_PER_QUEUE_NS));
    if (!link_mbps)
        return sleep_ns;
    /* A burst may come to one queue at the link's rate, and a sleep may run over. */
    uint64_t frame_ns = MAX(SMALLEST_FRAME_BITS * US / link_mbps, FASTEST_FRAME_NS);
    return MIN(sleep_ns, ring_frames * frame_ns / 2);
}

static void doze(const struct dpdk_port *dpdk, const struct rx_ring *rx_ring, uint64_t idle_ns)
{
    uint64_t sleep_ns = clock_backoff(idle_ns, UINT64_MAX);
    if (!sleep_ns)
        return;
    sleep_ns = MIN(sleep_ns, dpdk_longest_sleep(dpdk->port.source.queue_count, dpdk->receive_ring,
                                                dpdk->port.link_mbps));
    clock_sleep(MIN(sleep_ns, rx_ring_time_to_flush(rx_ring)));
}

void dpdk_receive(struct port *port, unsigned queue, struct rx_ring *rx_ring,
                  const atomic_bool *stop)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    struct reception *reception = no_fork_allocate(sizeof *reception);
    reception->dpdk = dpdk;
    reception->rx_ring = rx_ring;
    reception->nic_stamps = dpdk->stamp_flag;
    uint64_t now_ns = clock_now();
    uint64_t busy_ns = now_ns;
    uint64_t running_ns = now_ns;
    bool emptied = false;
    eal_enter_thread();

    for (;;) {
        struct rte_mbuf *mbufs[BURST];
        bool stopping = port_is_ending(port, stop);
        uint64_t before_ns = now_ns;
        unsigned count = rte_eth_rx_burst(dpdk->id, (uint16_t)queue, mbufs, BURST);
        now_ns = clock_now();
        uint64_t horizon_ns = now_ns;
        if (unlikely(reception->nic_stamps)) {
            horizon_ns = count ? reception->last_ns : before_ns - NIC_DELAY_NS;
            if (nic_clock_is_due(&reception->clock, now_ns))
                follow_nic_clock(reception);
        }
        rx_ring_tick(rx_ring, now_ns, horizon_ns);
        if (count) {
            take_burst(reception, mbufs, count, now_ns);
            busy_ns = now_ns;
        }
        if (!stopping) {
            running_ns = now_ns;
        } else {
            /* The queues end together, since the device has one count of losses for them all. */
            if (!count && !emptied)
                dpdk->emptied++;
            emptied |= !count;
            if ((emptied && dpdk->emptied >= port->source.queue_count) ||
                now_ns - running_ns > DRAIN_NS)
                break;
        }
        if (!port->use.spins)
            doze(dpdk, rx_ring, now_ns - busy_ns);
    }
    dpdk_counts_end_receive(dpdk);
    no_fork_unmap(reception, sizeof *reception);
}
