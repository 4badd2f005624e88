#include "fake_port.h"

#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>

#include "base/clock.h"
#include "port/dpdk/pool.h"

static unsigned data_bytes(const struct frame_set *frame_set)
{
    return MAX(frame_set->largest, RTE_MBUF_DEFAULT_DATAROOM);
}

size_t fake_port_memory_bytes(const struct frame_set *frame_set)
{
    return frame_set->count * (data_bytes(frame_set) + KIB);
}

/* What a rx ring drops of a burst is always its end. */
static void note_drops(struct fake_port *fake_port)
{
    uint64_t fresh =
        fake_port->rx_ring ? counter_get(&fake_port->rx_ring->no_block) - fake_port->dropped : 0;
    uint64_t delivered = counter_get(&fake_port->delivered);
    if (fresh)
        counter_add(&fake_port->kept_dropped,
                    oracle_kept(fake_port->oracle, delivered) -
                        oracle_kept(fake_port->oracle, delivered - fresh));
    if (fresh && fake_port->flow_generator.turns)
        flow_generator_note_drops(&fake_port->flow_generator, delivered - fresh, fresh);
    fake_port->dropped += fresh;
}

static uint64_t take_overdue(struct fake_port *fake_port)
{
    uint64_t now_ns = clock_now();
    fake_port->start_ns = fake_port->start_ns ? fake_port->start_ns : now_ns;
    uint64_t due = (uint64_t)((double)(now_ns - fake_port->start_ns) * fake_port->packets_per_ns);
    uint64_t overdue = due - counter_get(&fake_port->delivered) - counter_get(&fake_port->missed);
    if (overdue > FAKE_PORT_BACKLOG)
        counter_add(&fake_port->missed, overdue - FAKE_PORT_BACKLOG);
    return MIN(overdue, FAKE_PORT_BACKLOG);
}

static void readdress(struct fake_port *fake_port, struct rte_mbuf *mbufs[], uint16_t count)
{
    size_t frame = counter_get(&fake_port->delivered) % fake_port->oracle->count;
    for (uint16_t i = 0; i < count; i++) {
        workload_readdress(fake_port->readdressing, rte_pktmbuf_mtod(mbufs[i], uint8_t *),
                           oracle_keeps(fake_port->oracle, frame), &fake_port->random);
        frame = frame + 1 < fake_port->oracle->count ? frame + 1 : 0;
    }
}

static void dress(const struct fake_port *fake_port, struct rte_mbuf *mbufs[], uint16_t count)
{
    uint8_t *frames[count];
    for (uint16_t i = 0; i < count; i++)
        frames[i] = rte_pktmbuf_mtod(mbufs[i], uint8_t *);
    flow_generator_dress(&fake_port->flow_generator, counter_get(&fake_port->delivered), frames,
                         count);
}

static void stamp(struct rte_mbuf *mbufs[], uint16_t count)
{
    uint64_t now_ns = clock_now();
    for (uint16_t i = 0; i < count; i++)
        *rte_pktmbuf_mtod(mbufs[i], uint64_t *) = now_ns;
}

static uint16_t supply(uint16_t port, uint16_t queue, struct rte_mbuf *mbufs[], uint16_t count,
                       uint16_t most, void *context)
{
    struct fake_port *fake_port = context;
    (void)port;
    (void)queue;
    note_drops(fake_port);
    uint64_t ready = fake_port->packets_per_ns > 0 ? take_overdue(fake_port) : most;
    count = (uint16_t)MIN(ready, most);
    if (fake_port->cut || !count || rte_mempool_get_bulk(fake_port->pool, (void **)mbufs, count))
        return 0;
    if (fake_port->readdressing)
        readdress(fake_port, mbufs, count);
    if (fake_port->flow_generator.turns)
        dress(fake_port, mbufs, count);
    if (fake_port->stamps)
        stamp(mbufs, count);
    counter_add(&fake_port->delivered, count);
    return count;
}

int fake_port_attach(struct fake_port *fake_port, unsigned queue, const struct frame_set *frame_set,
                     struct error *error)
{
    /* With no cache the pool is a plain queue, which keeps the frames in order frame set after
     * frame set. */
    fake_port->pool = pool_create(
        &(struct pool_settings){
            .mbuf_count = (unsigned)frame_set->count,
            .data_bytes = data_bytes(frame_set),
            .flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG | RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET,
            .socket = SOCKET_ID_ANY,
        },
        error);
    if (!fake_port->pool)
        return -1;
    for (size_t i = 0; i < frame_set->count; i++) {
        struct rte_mbuf *mbuf = must(rte_pktmbuf_alloc(fake_port->pool));
        memcpy(must(rte_pktmbuf_append(mbuf, (uint16_t)frame_set->frames[i].size)),
               frame_set->frames[i].data, frame_set->frames[i].size);
        rte_pktmbuf_free(mbuf);
    }
    fake_port->random = draw(&(uint64_t){queue});
    uint16_t port;
    if (rte_eth_dev_get_port_by_name(FAKE_PORT_DEVICE, &port) ||
        !rte_eth_add_rx_callback(port, (uint16_t)queue, supply, fake_port))
        return fail(error, "cannot attach to queue %u of " FAKE_PORT_DEVICE, queue);
    return 0;
}

uint64_t fake_port_expected_kept(struct fake_port *fake_port, uint64_t cutoff_bytes)
{
    note_drops(fake_port);
    if (cutoff_bytes)
        return flow_generator_kept(&fake_port->flow_generator, fake_port->oracle,
                                   counter_get(&fake_port->delivered), cutoff_bytes);
    return oracle_kept(fake_port->oracle, counter_get(&fake_port->delivered)) -
           counter_get(&fake_port->kept_dropped);
}
