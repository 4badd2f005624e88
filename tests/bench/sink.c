#include "sink.h"

#include <rte_ethdev.h>

#include "base/clock.h"

uint64_t sink_count(void)
{
    uint16_t port;
    struct rte_eth_stats stats;
    return rte_eth_dev_get_port_by_name(SINK_DEVICE, &port) || rte_eth_stats_get(port, &stats)
               ? 0
               : stats.opackets;
}

static uint16_t observe(uint16_t port, uint16_t queue, struct rte_mbuf *mbufs[], uint16_t count,
                        void *context)
{
    struct stopwatch *stopwatch = context;
    uint64_t now_ns = clock_now();
    (void)port;
    (void)queue;
    for (unsigned i = stopwatch->is_running ? 0 : count; i < count; i++) {
        uint64_t waited_ns = now_ns - *rte_pktmbuf_mtod(mbufs[i], uint64_t *);
        stopwatch->counts[MIN(howmany(waited_ns, US), LATENCY_MOST_US)]++;
    }
    return count;
}

int stopwatch_attach(struct stopwatch *stopwatch, struct error *error)
{
    uint16_t port;
    if (rte_eth_dev_get_port_by_name(SINK_DEVICE, &port) ||
        !rte_eth_add_tx_callback(port, 0, observe, stopwatch))
        return fail(error, "cannot attach to " SINK_DEVICE);
    return 0;
}

/* The least time that so many in 100 did not exceed. */
static unsigned percentile(const struct stopwatch *stopwatch, uint64_t total, unsigned percent)
{
    unsigned us = 0;
    for (uint64_t seen = stopwatch->counts[0]; seen * 100 < total * percent;)
        seen += stopwatch->counts[++us];
    return us;
}

struct latency stopwatch_read(const struct stopwatch *stopwatch)
{
    uint64_t total = 0;
    for (unsigned us = 0; us <= LATENCY_MOST_US; us++)
        total += stopwatch->counts[us];
    return (struct latency){total, percentile(stopwatch, total, 50),
                            percentile(stopwatch, total, 99), percentile(stopwatch, total, 100)};
}
