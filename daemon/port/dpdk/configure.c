#include "port/dpdk/configure.h"

#include <string.h>

#include <rte_ethdev.h>
#include <rte_mbuf_dyn.h>

#include "base/gang.h"
#include "base/log.h"
#include "base/thread.h"
#include "port/dpdk/pool.h"
#include "port/kernel/interface.h"

#define RECEIVE_RING 4096
#define TRANSMIT_RING 1024
#define POOL_CACHE 256
#define POOL_SPARE 1023 /* for bursts and caches */
#define JUMBO_MTU 9600
#define FRAME_OVERHEAD (RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN)
#define UNCHAINED_MAX_BYTES (16 * KIB)
#define DEFAULT_MAX_QUEUES 8

static const struct driver *driver_of(const struct rte_eth_dev_info *info)
{
    return driver_named(info->driver_name);
}

static int check(int status, const char *action, struct error *error)
{
    return status ? fail(error, "DPDK cannot %s: %s", action, rte_strerror(abs(status))) : 0;
}

static bool is_nic(const struct rte_eth_dev_info *info)
{
    return !*driver_of(info)->name;
}

static int choose_queues(struct port *port, const struct rte_eth_dev_info *info,
                         struct error *error)
{
    struct source *source = &port->source;
    unsigned most = MIN(info->max_rx_queues, MAX_QUEUES);
    if (!source->queue_count && is_nic(info) && info->flow_type_rss_offloads)
        source->queue_count = MIN(MIN(most, DEFAULT_MAX_QUEUES), thread_core_count() / 2);
    if (!source->queue_count)
        source->queue_count = 1;
    if (driver_check_queues("transmit", port->destination.queue_count, MAX(info->max_tx_queues, 1),
                            error))
        return -1;
    return driver_check_queues("receive", source->queue_count, most, error);
}

/* With a key that repeats every 16 bits, the Toeplitz hash is the same in both directions. */
static void ask_for_symmetric_rss(struct rte_eth_conf *conf, const struct rte_eth_dev_info *info)
{
    static uint8_t key[UINT8_MAX];
    for (size_t i = 0; i < sizeof key; i++)
        key[i] = i % 2 ? 0x5a : 0x6d;
    uint64_t fields = info->flow_type_rss_offloads &
                      (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP);
    if (!fields)
        return;
    conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf->rx_adv_conf.rss_conf.rss_hf = fields;
    conf->rx_adv_conf.rss_conf.rss_key = info->hash_key_size ? key : NULL;
    conf->rx_adv_conf.rss_conf.rss_key_len = info->hash_key_size;
}

static unsigned nic_mtu(const struct rte_eth_dev_info *info)
{
    return MAX(RTE_ETHER_MTU,
               MIN(MIN(info->max_mtu, JUMBO_MTU), info->max_rx_pktlen - FRAME_OVERHEAD));
}

static unsigned receive_data_bytes(const struct dpdk_port *dpdk,
                                   const struct rte_eth_dev_info *info)
{
    if (dpdk->is_xdp)
        return XDP_DATA_BYTES;
    if (!is_nic(info) || (info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER))
        return RTE_MBUF_DEFAULT_DATAROOM;
    return (unsigned)align_up(nic_mtu(info) + FRAME_OVERHEAD, KIB);
}

static int socket_of(const struct dpdk_port *dpdk)
{
    return rte_eal_has_hugepages() ? rte_eth_dev_socket_id(dpdk->id) : SOCKET_ID_ANY;
}

static struct rte_mempool *make_pool(const struct dpdk_port *dpdk,
                                     const struct rte_eth_dev_info *info, unsigned mbuf_count,
                                     unsigned cache, unsigned data_bytes, struct error *error)
{
    /* Without huge pages, keeping buffers whole within a page would put each at the start of one,
     * where they all compete for the same few cache sets. */
    unsigned flags = driver_of(info)->no_dma ? RTE_MEMPOOL_F_NO_IOVA_CONTIG : 0;
    return pool_create(
        &(struct pool_settings){mbuf_count + POOL_SPARE, data_bytes, cache, flags, socket_of(dpdk)},
        error);
}

static int make_receive_pools(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                              struct error *error)
{
    /* bnxt fills a second ring, up to four times as long, for chained frames. */
    dpdk->receive_ring = strcmp(info->driver_name, "net_bnxt") ? RECEIVE_RING : RECEIVE_RING / 4;
    dpdk->transmit_ring = TRANSMIT_RING;
    if (check(rte_eth_dev_adjust_nb_rx_tx_desc(dpdk->id, &dpdk->receive_ring, &dpdk->transmit_ring),
              "size the rings", error))
        return -1;
    for (unsigned queue = 0; queue < dpdk->port.source.queue_count; queue++) {
        dpdk->receive_pools[queue] = make_pool(dpdk, info, RECEIVE_RING + TRANSMIT_RING, POOL_CACHE,
                                               receive_data_bytes(dpdk, info), error);
        if (!dpdk->receive_pools[queue])
            return -1;
    }
    return 0;
}

static int apply(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                 struct rte_eth_conf *conf)
{
    /* Several drivers insist on pairs, used or not. */
    uint16_t queues = (uint16_t)dpdk->port.source.queue_count;
    uint16_t pairs =
        (uint16_t)MIN(MAX(queues, dpdk->port.destination.queue_count), info->max_tx_queues);
    if (is_nic(info) && rte_eth_dev_get_mtu(dpdk->id, &dpdk->found_mtu) == 0) {
        conf->rxmode.mtu = nic_mtu(info);
        if (rte_eth_dev_configure(dpdk->id, queues, pairs, conf) == 0)
            return 0;
        log_warning("%s: trying again without jumbo frames", dpdk->port.settings->name);
        conf->rxmode.mtu = 0;
    }
    return rte_eth_dev_configure(dpdk->id, queues, pairs, conf);
}

int dpdk_configure(struct dpdk_port *dpdk, struct error *error)
{
    struct port *port = &dpdk->port;
    struct rte_eth_dev_info info;
    if (check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error) ||
        choose_queues(port, &info, error))
        return -1;
    if (dpdk->is_xdp && port->use.receives &&
        interface_mtu(dpdk->interface) + FRAME_OVERHEAD > XDP_FRAME_BYTES)
        log_warning("%s: af_xdp cannot receive frames of more than %d bytes, and counts them as "
                    "missed; without xdp: they arrive whole",
                    port->settings->name, XDP_FRAME_BYTES);

    struct rte_eth_conf conf = {
        .rxmode = {.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER},
        .txmode = {.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS},
    };
    if (port->source.queue_count > 1)
        ask_for_symmetric_rss(&conf, &info);
    /* Stamps are of no use without the clock, and cost some drivers their vector code. */
    if (port->use.receives && (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP) &&
        rte_eth_read_clock(dpdk->id, &(uint64_t){0}) != -ENOTSUP &&
        rte_mbuf_dyn_rx_timestamp_register(&dpdk->stamp_offset, &dpdk->stamp_flag) == 0)
        conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    if (check(apply(dpdk, &info, &conf), "configure the port", error))
        return -1;
    return make_receive_pools(dpdk, &info, error);
}

int dpdk_set_up_queues(struct dpdk_port *dpdk, struct error *error)
{
    struct rte_eth_dev_info info;
    unsigned socket = (unsigned)socket_of(dpdk);
    if (check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error))
        return -1;
    for (uint16_t queue = 0; queue < info.nb_rx_queues; queue++)
        if (check(rte_eth_rx_queue_setup(dpdk->id, queue, dpdk->receive_ring, socket, NULL,
                                         dpdk->receive_pools[queue]),
                  "set up a receive queue", error))
            return -1;
    for (uint16_t queue = 0; queue < info.nb_tx_queues; queue++)
        if (check(rte_eth_tx_queue_setup(dpdk->id, queue, dpdk->transmit_ring, socket, NULL),
                  "set up a transmit queue", error))
            return -1;
    return 0;
}

void dpdk_open_staging(struct dpdk_port *dpdk)
{
    struct rte_eth_dev_info info;
    struct error error;
    if (!dpdk->transmit_pool || dpdk->staging_pool || dpdk->port.use.patient ||
        rte_eth_dev_info_get(dpdk->id, &info))
        return;
    /* Each thread may have a load in hand, and a cache and a half. */
    unsigned count = (GANG_MOST + 1) * (STAGED_MOST * 5 / 2) +
                     dpdk->port.destination.queue_count * (DPDK_BACKLOG + TRANSMIT_RING);
    dpdk->staging_pool =
        make_pool(dpdk, &info, count, STAGED_MOST, RTE_MBUF_DEFAULT_DATAROOM, &error);
    if (!dpdk->staging_pool)
        log_warning("%s: only one thread will forward to it: %s", dpdk->port.settings->name,
                    error.text);
}

void dpdk_follow_mtu(struct dpdk_port *dpdk)
{
    /* The kernel would discard a longer frame, and the driver would count it as sent. */
    int mtu = dpdk->is_xdp ? interface_mtu(dpdk->interface) : -1;
    dpdk->largest_frame =
        mtu < 0 ? dpdk->buffer_frame
                : MIN(dpdk->buffer_frame, (uint32_t)mtu + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN);
}

int dpdk_open_transmit(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    struct rte_eth_dev_info info;
    if (check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error))
        return -1;
    dpdk->buffer_frame =
        dpdk->is_xdp ? XDP_FRAME_BYTES
        : is_nic(&info)
            ? nic_mtu(&info) + FRAME_OVERHEAD - RTE_ETHER_CRC_LEN
            : MIN(driver_largest_frame(dpdk->driver, port->settings->device), MAX_PACKET_BYTES);
    unsigned queues = port->destination.queue_count;
    dpdk->backlog_most = DPDK_BACKLOG;
    if (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) {
        dpdk->transmit_pool = make_pool(dpdk, &info, queues * 2 * DPDK_BACKLOG, POOL_CACHE,
                                        RTE_MBUF_DEFAULT_DATAROOM, error);
    } else {
        /* These buffers are large and few, and one stuck queue must not take them all. */
        dpdk->backlog_most = queues > 1 ? TRANSMIT_RING : DPDK_BACKLOG;
        dpdk->buffer_frame = MIN(dpdk->buffer_frame, MIN(info.max_rx_pktlen, UNCHAINED_MAX_BYTES));
        dpdk->transmit_pool = make_pool(dpdk, &info, queues * 2 * TRANSMIT_RING, POOL_CACHE,
                                        dpdk->buffer_frame, error);
    }
    dpdk_follow_mtu(dpdk);
    if (dpdk->started)
        dpdk_open_staging(dpdk);
    return dpdk->transmit_pool ? 0 : -1;
}
