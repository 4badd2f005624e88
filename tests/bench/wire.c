#include "wire.h"

#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>

#include "base/clock.h"
#include "port/dpdk/pool.h"

static unsigned data_bytes(const struct lap *lap)
{
    return MAX(lap->largest, RTE_MBUF_DEFAULT_DATAROOM);
}

size_t wire_memory_bytes(const struct lap *lap)
{
    return lap->count * (data_bytes(lap) + KIB);
}

/* What a rx ring drops of a burst is always its end. */
static void note_drops(struct wire *wire)
{
    uint64_t fresh = wire->rx_ring ? counter_get(&wire->rx_ring->no_block) - wire->dropped : 0;
    uint64_t delivered = counter_get(&wire->delivered);
    if (fresh)
        counter_add(&wire->kept_dropped, oracle_kept(wire->oracle, delivered) -
                                             oracle_kept(wire->oracle, delivered - fresh));
    if (fresh && wire->crowd.turns)
        crowd_note_drops(&wire->crowd, delivered - fresh, fresh);
    wire->dropped += fresh;
}

static uint64_t take_overdue(struct wire *wire)
{
    uint64_t now_ns = clock_now();
    wire->start_ns = wire->start_ns ? wire->start_ns : now_ns;
    uint64_t due = (uint64_t)((double)(now_ns - wire->start_ns) * wire->packets_per_ns);
    uint64_t overdue = due - counter_get(&wire->delivered) - counter_get(&wire->missed);
    if (overdue > WIRE_BACKLOG)
        counter_add(&wire->missed, overdue - WIRE_BACKLOG);
    return MIN(overdue, WIRE_BACKLOG);
}

static void readdress(struct wire *wire, struct rte_mbuf *mbufs[], uint16_t count)
{
    size_t frame = counter_get(&wire->delivered) % wire->oracle->count;
    for (uint16_t i = 0; i < count; i++) {
        workload_readdress(wire->readdressing, rte_pktmbuf_mtod(mbufs[i], uint8_t *),
                           oracle_keeps(wire->oracle, frame), &wire->random);
        frame = frame + 1 < wire->oracle->count ? frame + 1 : 0;
    }
}

static void dress(const struct wire *wire, struct rte_mbuf *mbufs[], uint16_t count)
{
    uint8_t *frames[count];
    for (uint16_t i = 0; i < count; i++)
        frames[i] = rte_pktmbuf_mtod(mbufs[i], uint8_t *);
    crowd_dress(&wire->crowd, counter_get(&wire->delivered), frames, count);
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
    struct wire *wire = context;
    (void)port;
    (void)queue;
    note_drops(wire);
    uint64_t ready = wire->packets_per_ns > 0 ? take_overdue(wire) : most;
    count = (uint16_t)MIN(ready, most);
    if (wire->cut || !count || rte_mempool_get_bulk(wire->pool, (void **)mbufs, count))
        return 0;
    if (wire->readdressing)
        readdress(wire, mbufs, count);
    if (wire->crowd.turns)
        dress(wire, mbufs, count);
    if (wire->stamps)
        stamp(mbufs, count);
    counter_add(&wire->delivered, count);
    return count;
}

int wire_attach(struct wire *wire, unsigned queue, const struct lap *lap, struct error *error)
{
    /* With no cache the pool is a plain queue, which keeps the frames in order lap after lap. */
    wire->pool = pool_create(
        &(struct pool_settings){
            .mbuf_count = (unsigned)lap->count,
            .data_bytes = data_bytes(lap),
            .flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG | RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET,
            .socket = SOCKET_ID_ANY,
        },
        error);
    if (!wire->pool)
        return -1;
    for (size_t i = 0; i < lap->count; i++) {
        struct rte_mbuf *mbuf = must(rte_pktmbuf_alloc(wire->pool));
        memcpy(must(rte_pktmbuf_append(mbuf, (uint16_t)lap->frames[i].size)), lap->frames[i].data,
               lap->frames[i].size);
        rte_pktmbuf_free(mbuf);
    }
    wire->random = draw(&(uint64_t){queue});
    uint16_t port;
    if (rte_eth_dev_get_port_by_name(WIRE_DEVICE, &port) ||
        !rte_eth_add_rx_callback(port, (uint16_t)queue, supply, wire))
        return fail(error, "cannot attach to queue %u of " WIRE_DEVICE, queue);
    return 0;
}

uint64_t wire_expected_kept(struct wire *wire, uint64_t cutoff_bytes)
{
    note_drops(wire);
    if (cutoff_bytes)
        return crowd_kept(&wire->crowd, wire->oracle, counter_get(&wire->delivered), cutoff_bytes);
    return oracle_kept(wire->oracle, counter_get(&wire->delivered)) -
           counter_get(&wire->kept_dropped);
}
