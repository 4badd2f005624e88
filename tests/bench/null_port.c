#include "null_port.h"

#include <rte_ethdev.h>

uint64_t null_port_count(void)
{
    uint16_t port;
    struct rte_eth_stats stats;
    return rte_eth_dev_get_port_by_name(NULL_DEVICE, &port) || rte_eth_stats_get(port, &stats)
               ? 0
               : stats.opackets;
}

static uint16_t observe(uint16_t port, uint16_t queue, struct rte_mbuf *mbufs[], uint16_t count,
                        void *context)
{
    struct stopwatch *stopwatch = context;
    uint64_t now_ns = clock_now();
    (void)port;
    for (unsigned i = stopwatch->is_running ? 0 : count; i < count; i++)
        histogram_add(&stopwatch->waits[queue], now_ns - *rte_pktmbuf_mtod(mbufs[i], uint64_t *),
                      1);
    return count;
}

int stopwatch_attach(struct stopwatch *stopwatch, unsigned queue_count, struct error *error)
{
    uint16_t port;
    stopwatch->queue_count = queue_count;
    stopwatch->waits = allocate(queue_count * sizeof *stopwatch->waits);
    for (unsigned queue = 0; queue < queue_count; queue++)
        if (rte_eth_dev_get_port_by_name(NULL_DEVICE, &port) ||
            !rte_eth_add_tx_callback(port, (uint16_t)queue, observe, stopwatch))
            return fail(error, "cannot attach to " NULL_DEVICE);
    return 0;
}
