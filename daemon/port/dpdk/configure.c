#include "port/dpdk/configure.h"

#include <rte_ethdev.h>
#include <rte_mbuf_dyn.h>

#include "base/log.h"
#include "port/dpdk/eal.h"
#include "port/dpdk/pool.h"
#include "port/dpdk/rss.h"
#include "port/kernel/interface.h"

#define POOL_CACHE 256
#define UNCHAINED_MAX_BYTES (16 * KIB)

static int choose_queues(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                         struct error *error)
{
    struct source *source = &dpdk->port.source;
    unsigned most = MIN(info->max_rx_queues, MAX_QUEUES);
    if (!source->queue_count && dpdk_is_nic(dpdk) && info->flow_type_rss_offloads) {
        source->queue_count = MIN(most, eal_default_queues());
        if (dpdk->driver->power_of_two)
            source->queue_count = rte_align32prevpow2(source->queue_count);
    }
    if (!source->queue_count)
        source->queue_count = 1;
    if (driver_check_queues("transmit", dpdk->port.sink.queue_count, MAX(info->max_tx_queues, 1),
                            error))
        return -1;
    return driver_check_queues("receive", source->queue_count, most, error);
}

static bool chains_on_receive(const struct dpdk_port *dpdk, const struct rte_eth_dev_info *info)
{
    return !dpdk->driver->whole_frames && (info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER);
}

static unsigned receive_data_bytes(const struct dpdk_port *dpdk,
                                   const struct rte_eth_dev_info *info)
{
    if (dpdk->is_xdp)
        return XDP_DATA_BYTES;
    if (!dpdk_is_nic(dpdk) || chains_on_receive(dpdk, info))
        return RTE_MBUF_DEFAULT_DATAROOM;
    return memory_whole_frame_bytes(dpdk->nic.mtu);
}

static int socket_of(const struct dpdk_port *dpdk)
{
    return rte_eal_has_hugepages() ? rte_eth_dev_socket_id(dpdk->id) : SOCKET_ID_ANY;
}

static struct pool_settings pool_for(const struct dpdk_port *dpdk, unsigned mbuf_count,
                                     unsigned cache, unsigned data_bytes)
{
    return (struct pool_settings){mbuf_count + POOL_SPARE, data_bytes, cache,
                                  .socket = socket_of(dpdk),
                                  .memory = dpdk->driver->no_dma ? POOL_NO_DMA : POOL_DMA};
}

/* Never packed: QEMU's NICs drop a frame that they would have to fetch from two pages. */
static struct rte_mempool *make_transmit_pool(const struct dpdk_port *dpdk, unsigned mbuf_count,
                                              unsigned cache, unsigned data_bytes,
                                              struct error *error)
{
    struct pool_settings pool = pool_for(dpdk, mbuf_count, cache, data_bytes);
    return pool_create(&pool, error);
}

static int make_receive_pools(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                              struct error *error)
{
    bool receives = dpdk->port.use.receives;
    dpdk->receive_ring = (uint16_t)memory_receive_ring(dpdk->driver, receives);
    dpdk->transmit_ring = TRANSMIT_RING;
    if (dpdk_check(
            rte_eth_dev_adjust_nb_rx_tx_desc(dpdk->id, &dpdk->receive_ring, &dpdk->transmit_ring),
            "size the rings", error))
        return -1;
    struct pool_settings pool = pool_for(dpdk, memory_receive_mbufs(dpdk->driver, receives),
                                         POOL_CACHE, receive_data_bytes(dpdk, info));
    if (dpdk->is_pci && !rte_eal_has_hugepages() && rte_eal_iova_mode() == RTE_IOVA_VA)
        pool.memory = POOL_IOMMU;
    for (unsigned queue = 0; queue < dpdk->port.source.queue_count; queue++) {
        dpdk->receive_pools[queue] = pool_create(&pool, error);
        if (!dpdk->receive_pools[queue])
            return -1;
    }
    return 0;
}

static int apply(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                 struct rte_eth_conf conf)
{
    /* Several drivers insist on pairs, used or not. */
    uint16_t queues = (uint16_t)dpdk->port.source.queue_count;
    uint16_t pairs = (uint16_t)MIN(MAX(queues, dpdk->port.sink.queue_count), info->max_tx_queues);
    if (dpdk->driver->refuses_late && !rte_is_power_of_2(queues))
        return -EINVAL;
    if (queues > 1)
        rss_configure(dpdk->driver, info, &conf);
    return dpdk_is_nic(dpdk) ? nic_configure(dpdk, info, pairs, &conf)
                             : rte_eth_dev_configure(dpdk->id, queues, pairs, &conf);
}

/* They cost some drivers their vector code, and mlx5 its compressed completions. */
static int ask_for_stamps(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                          struct rte_eth_conf *conf, struct error *error)
{
    if (driver_check_timestamps(dpdk->driver, TIMESTAMPS_NIC, error))
        return -1;
    if (!(info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP) ||
        rte_eth_read_clock(dpdk->id, &(uint64_t){0}) == -ENOTSUP)
        return fail_usage(
            error, "this NIC gives no timestamps, or no clock to place them by; use \"host\"");
    conf->rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    return dpdk_check(rte_mbuf_dyn_rx_timestamp_register(&dpdk->stamp_offset, &dpdk->stamp_flag),
                      "make room for timestamps", error);
}

int dpdk_configure(struct dpdk_port *dpdk, struct error *error)
{
    struct port *port = &dpdk->port;
    const struct port_settings *settings = port->settings;
    struct rte_eth_dev_info info;
    if (dpdk_check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error) ||
        choose_queues(dpdk, &info, error))
        return -1;
    if (settings->mtu > nic_most_mtu(&info))
        return fail_usage(error, "its mtu can be at most %u, not %u", nic_most_mtu(&info),
                          settings->mtu);
    if (dpdk->is_xdp && port->use.receives &&
        interface_mtu(dpdk->interface) + FRAME_OVERHEAD > XDP_FRAME_BYTES)
        log_warning("%s: af_xdp cannot receive frames of more than %d bytes, and counts them as "
                    "missed; without xdp: they arrive whole",
                    settings->name, XDP_FRAME_BYTES);

    struct rte_eth_conf conf = {
        .rxmode = {.offloads = chains_on_receive(dpdk, &info) ? RTE_ETH_RX_OFFLOAD_SCATTER : 0},
        .txmode = {.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS},
    };
    if (port->use.receives && settings->timestamps == TIMESTAMPS_NIC &&
        ask_for_stamps(dpdk, &info, &conf, error))
        return -1;
    /* mlx5 reports its removal only if asked, and DPDK refuses that of a driver that cannot. */
    conf.intr_conf.rmv = !!(*info.dev_flags & RTE_ETH_DEV_INTR_RMV);
    int status = apply(dpdk, &info, conf);
    if (status && dpdk->driver->power_of_two && !rte_is_power_of_2(port->source.queue_count) &&
        port->state == PORT_OPEN) {
        port->source.queue_count = rte_align32prevpow2(port->source.queue_count);
        log_warning("%s: this device takes only a power of two of queues, so it has %u",
                    settings->name, port->source.queue_count);
        status = apply(dpdk, &info, conf);
    }
    return dpdk_check(status, "configure the port", error) ? -1
                                                           : make_receive_pools(dpdk, &info, error);
}

int dpdk_set_up_queues(struct dpdk_port *dpdk, struct error *error)
{
    struct rte_eth_dev_info info;
    unsigned socket = (unsigned)socket_of(dpdk);
    if (dpdk_check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error))
        return -1;
    for (uint16_t queue = 0; queue < info.nb_rx_queues; queue++)
        if (dpdk_check(rte_eth_rx_queue_setup(dpdk->id, queue, dpdk->receive_ring, socket, NULL,
                                              dpdk->receive_pools[queue]),
                       "set up a receive queue", error))
            return -1;
    for (uint16_t queue = 0; queue < info.nb_tx_queues; queue++)
        if (dpdk_check(rte_eth_tx_queue_setup(dpdk->id, queue, dpdk->transmit_ring, socket, NULL),
                       "set up a transmit queue", error))
            return -1;
    return 0;
}

void dpdk_open_staging(struct dpdk_port *dpdk)
{
    struct error error;
    if (!dpdk->transmit_pool || dpdk->staging_pool || dpdk->port.use.is_blocking)
        return;
    dpdk->staging_pool = make_transmit_pool(dpdk, memory_staging_mbufs(dpdk->port.sink.queue_count),
                                            SINK_BATCH_PACKETS, RTE_MBUF_DEFAULT_DATAROOM, &error);
    if (!dpdk->staging_pool)
        log_warning("%s: only one thread will forward to it: %s", dpdk->port.settings->name,
                    error.text);
}

void dpdk_follow_mtu(struct dpdk_port *dpdk)
{
    /* The kernel or the NIC would discard a longer frame, and the driver would count it as sent. */
    char shared[IF_NAMESIZE];
    int mtu = dpdk->is_xdp                  ? interface_mtu(dpdk->interface)
              : nic_interface(dpdk, shared) ? interface_mtu(shared)
                                            : -1;
    dpdk->largest_frame =
        mtu < 0 ? dpdk->buffer_frame
                : MIN(dpdk->buffer_frame, (uint32_t)mtu + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN);
}

int dpdk_open_transmit(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    struct rte_eth_dev_info info;
    if (dpdk_check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error))
        return -1;
    dpdk->buffer_frame =
        dpdk->is_xdp ? XDP_FRAME_BYTES
        : dpdk_is_nic(dpdk)
            ? dpdk->nic.mtu + FRAME_OVERHEAD - RTE_ETHER_CRC_LEN
            : MIN(driver_largest_frame(dpdk->driver, port->settings->device), MAX_PACKET_BYTES);
    unsigned queues = port->sink.queue_count;
    dpdk->backlog_most = DPDK_BACKLOG;
    if (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) {
        dpdk->transmit_pool = make_transmit_pool(dpdk, queues * 2 * DPDK_BACKLOG, POOL_CACHE,
                                                 RTE_MBUF_DEFAULT_DATAROOM, error);
    } else {
        /* These buffers are large and few, and one stuck queue must not take them all. */
        dpdk->backlog_most = queues > 1 ? TRANSMIT_RING : DPDK_BACKLOG;
        dpdk->buffer_frame = MIN(dpdk->buffer_frame, MIN(info.max_rx_pktlen, UNCHAINED_MAX_BYTES));
        dpdk->transmit_pool = make_transmit_pool(dpdk, queues * 2 * TRANSMIT_RING, POOL_CACHE,
                                                 dpdk->buffer_frame, error);
    }
    dpdk_follow_mtu(dpdk);
    if (dpdk->started)
        dpdk_open_staging(dpdk);
    return dpdk->transmit_pool ? 0 : -1;
}
