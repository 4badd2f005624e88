/* A port's `missed`: what its device lost while the run was receiving from it. The device's own
 * count goes on rising when nobody reads its rings, and starts again when it is opened again. */
#include <rte_ethdev.h>

#include "port/dpdk/dpdk.h"

/* rx_nombuf is left out: it counts failed refills, and any packet that they cost is in imissed. */
static bool read_device(const struct dpdk_port *dpdk, uint64_t *missed)
{
    struct rte_eth_stats stats;
    if (rte_eth_stats_get(dpdk->id, &stats))
        return false;
    *missed = stats.imissed + (dpdk->driver->errors_are_reads ? 0 : stats.ierrors) +
              xdp_missed(&dpdk->xdp);
    return true;
}

static void add_new_losses(struct dpdk_port *dpdk)
{
    uint64_t before = dpdk->device_missed;
    dpdk->missed_is_unknown = !read_device(dpdk, &dpdk->device_missed);
    dpdk->missed += dpdk->device_missed - MIN(before, dpdk->device_missed);
}

void dpdk_set_counting(struct dpdk_port *dpdk, bool counting)
{
    pthread_mutex_lock(&dpdk->missed_lock);
    if (dpdk->counting)
        add_new_losses(dpdk);
    else if (counting && !read_device(dpdk, &dpdk->device_missed))
        dpdk->device_missed = 0;
    dpdk->counting = counting;
    pthread_mutex_unlock(&dpdk->missed_lock);
}

int64_t dpdk_missed(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    pthread_mutex_lock(&dpdk->missed_lock);
    if (dpdk->counting)
        add_new_losses(dpdk);
    bool known = !dpdk->driver->hides_losses && !dpdk->missed_is_unknown;
    int64_t missed = known ? (int64_t)dpdk->missed : COUNT_UNKNOWN;
    pthread_mutex_unlock(&dpdk->missed_lock);
    return missed;
}
