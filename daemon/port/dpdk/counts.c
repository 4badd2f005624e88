#include "port/dpdk/counts.h"

#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>

#include "port/dpdk/dpdk.h"
#include "port/kernel/ethtool.h"
#include "port/kernel/interface.h"

static bool is_named(const char *name, const char *wanted)
{
    return wanted && strcmp(name, wanted) == 0;
}

static void add_xstat(const struct driver *driver, const char *name, uint64_t value,
                      uint64_t readings[])
{
    if (is_named(name, driver->missed_xstat) || is_named(name, driver->too_long_xstat))
        readings[DEVICE_MISSED] += value;
    if (is_named(name, driver->too_long_xstat))
        readings[DEVICE_ERRORS] -= MIN(readings[DEVICE_ERRORS], value);
    for (size_t i = 0; i < COUNT_OF(driver->error_xstats); i++)
        readings[DEVICE_ERRORS] += is_named(name, driver->error_xstats[i]) ? value : 0;
}

/* All at once, since a driver reads them all for each question. */
static bool add_xstats(const struct dpdk_port *dpdk, uint64_t readings[])
{
    int count = rte_eth_xstats_get_names(dpdk->id, NULL, 0);
    if (count <= 0)
        return false;
    struct rte_eth_xstat_name *names = allocate((size_t)count * sizeof *names);
    struct rte_eth_xstat *values = allocate((size_t)count * sizeof *values);
    bool is_read = rte_eth_xstats_get_names(dpdk->id, names, (unsigned)count) == count &&
                   rte_eth_xstats_get(dpdk->id, values, (unsigned)count) == count;
    for (int i = 0; i < count && is_read; i++)
        add_xstat(dpdk->driver, names[values[i].id].name, values[i].value, readings);
    free(values);
    free(names);
    return is_read;
}

/* rx_nombuf counts failed refills. Any packet that they cost is in imissed. */
static bool read_device(const struct dpdk_port *dpdk, uint64_t readings[])
{
    const struct driver *driver = dpdk->driver;
    struct rte_eth_stats stats;
    struct interface_details details;
    char interface[IF_NAMESIZE];
    if (rte_eth_stats_get(dpdk->id, &stats))
        return false;
    uint64_t errors = driver->errors_are_reads ? 0 : stats.ierrors;
    readings[DEVICE_MISSED] =
        stats.imissed + (driver->errors_are_losses ? errors : 0) + xdp_missed(&dpdk->xdp);
    readings[DEVICE_ERRORS] = driver->errors_are_losses ? 0 : errors;
    readings[DEVICE_NOMBUF] = stats.rx_nombuf;
    /* Some virtual drivers count the frames that they hand back. */
    readings[DEVICE_UNSENT] = dpdk_is_nic(dpdk) ? stats.oerrors : 0;
    if (dpdk->interface_index && interface_read_details(dpdk->interface_index, &details))
        readings[DEVICE_ERRORS] = details.errors;
    if (driver->too_long_ethtool && nic_interface(dpdk, interface))
        readings[DEVICE_MISSED] += ethtool_counter(interface, driver->too_long_ethtool);
    return !(driver->missed_xstat || driver->too_long_xstat) || add_xstats(dpdk, readings);
}

static void take_back_unsent(struct sink *sink, uint64_t count)
{
    count = MIN(count, counter_get(&sink->sent));
    sink->sent -= count;
    sink_lose(sink, LOSS_WRITE_ERROR, count);
}

static void follow_device(struct dpdk_port *dpdk, bool with_transmit)
{
    struct dpdk_counts *counts = &dpdk->counts;
    uint64_t readings[DEVICE_COUNT_KINDS];
    if (!counts->is_started || (!counts->is_receiving && !with_transmit) || nic_is_troubled(dpdk))
        return;
    if (atomic_exchange(&dpdk->nic.has_recovered, false))
        for (int kind = 0; kind < DEVICE_COUNT_KINDS; kind++)
            rise_begin(&counts->rises[kind], 0);
    counts->is_unknown = !read_device(dpdk, readings);
    /* A NIC that is pulled out reads as all ones. */
    if (counts->is_unknown || nic_is_troubled(dpdk))
        return;
    for (int kind = 0; kind < DEVICE_UNSENT && counts->is_receiving; kind++)
        rise_follow(&counts->rises[kind], readings[kind]);
    if (with_transmit)
        take_back_unsent(&dpdk->port.sink,
                         rise_follow(&counts->rises[DEVICE_UNSENT], readings[DEVICE_UNSENT]));
}

void dpdk_counts_begin(struct dpdk_port *dpdk)
{
    struct dpdk_counts *counts = &dpdk->counts;
    uint64_t readings[DEVICE_COUNT_KINDS] = {0};
    pthread_mutex_lock(&counts->lock);
    read_device(dpdk, readings);
    for (int kind = 0; kind < DEVICE_COUNT_KINDS; kind++)
        rise_begin(&counts->rises[kind], readings[kind]);
    counts->is_started = true;
    counts->is_receiving = dpdk->port.use.receives;
    pthread_mutex_unlock(&counts->lock);
}

void dpdk_counts_end_receive(struct dpdk_port *dpdk)
{
    pthread_mutex_lock(&dpdk->counts.lock);
    follow_device(dpdk, false);
    dpdk->counts.is_receiving = false;
    pthread_mutex_unlock(&dpdk->counts.lock);
}

void dpdk_counts_end(struct dpdk_port *dpdk)
{
    pthread_mutex_lock(&dpdk->counts.lock);
    follow_device(dpdk, dpdk->port.transmits);
    dpdk->counts.is_started = false;
    pthread_mutex_unlock(&dpdk->counts.lock);
}

struct source_counts dpdk_count(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    struct dpdk_counts *counts = &dpdk->counts;
    struct source_counts told = {COUNT_UNKNOWN, COUNT_UNKNOWN, COUNT_UNKNOWN};
    pthread_mutex_lock(&counts->lock);
    follow_device(dpdk, port->transmits);
    if (!counts->is_unknown)
        told = (struct source_counts){(int64_t)counts->rises[DEVICE_MISSED].total,
                                      (int64_t)counts->rises[DEVICE_ERRORS].total,
                                      (int64_t)counts->rises[DEVICE_NOMBUF].total};
    pthread_mutex_unlock(&counts->lock);
    /* A driver that is not listed has yet to show that it counts them at all. */
    if (dpdk->driver->hides_losses || (!*dpdk->driver->name && !told.missed))
        told.missed = COUNT_UNKNOWN;
    return told;
}
