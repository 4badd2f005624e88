#include "port/dpdk/nic.h"

#include <rte_ethdev.h>

#include "base/log.h"
#include "port/dpdk/dpdk.h"
#include "port/dpdk/rss.h"
#include "port/kernel/interface.h"

bool nic_interface(const struct dpdk_port *dpdk, char name[IF_NAMESIZE])
{
    return dpdk->nic.shared_index && if_indextoname(dpdk->nic.shared_index, name);
}

unsigned nic_most_mtu(const struct rte_eth_dev_info *info)
{
    /* Where a driver gives no max_mtu, DPDK does not say what else a frame has. */
    unsigned most =
        info->max_mtu < info->max_rx_pktlen ? info->max_mtu : info->max_rx_pktlen - FRAME_OVERHEAD;
    return MAX(most, RTE_ETHER_MTU);
}

/* The MTU is the kernel's, which only CAP_NET_ADMIN may change. Releases differ in whether
 * configure tries to, and in what rte_eth_dev_get_mtu says. */
static int configure_shared(struct dpdk_port *dpdk, const char *interface, uint16_t transmit_queues,
                            struct rte_eth_conf *conf)
{
    struct nic *nic = &dpdk->nic;
    unsigned found = (unsigned)MAX(interface_mtu(interface), 0);
    unsigned wanted = dpdk->port.settings->mtu ? nic->mtu : MAX(nic->mtu, found);
    conf->rxmode.mtu = found;
    int status = rte_eth_dev_configure(dpdk->id, (uint16_t)dpdk->port.source.queue_count,
                                       transmit_queues, conf);
    int refusal = status || wanted == found ? 0 : rte_eth_dev_set_mtu(dpdk->id, (uint16_t)wanted);
    nic->mtu = refusal ? found : wanted;
    nic->found_mtu = status || nic->mtu == found ? 0 : found;
    if (refusal)
        log_warning("%s: cannot change its MTU from %u (%s)%s; run ip link set %s mtu %u",
                    dpdk->port.settings->name, found, rte_strerror(abs(refusal)),
                    wanted > found ? ", so longer frames are missed" : "", interface, wanted);
    return status;
}

static int configure_own(const struct dpdk_port *dpdk, uint16_t transmit_queues,
                         const struct rte_eth_conf *conf)
{
    int status = rte_eth_dev_configure(dpdk->id, (uint16_t)dpdk->port.source.queue_count,
                                       transmit_queues, conf);
    if (status || !dpdk->driver->host_limits_mtu)
        return status;
    return rte_eth_dev_set_mtu(dpdk->id, (uint16_t)conf->rxmode.mtu);
}

int nic_configure(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                  uint16_t transmit_queues, struct rte_eth_conf *conf)
{
    const struct port_settings *settings = dpdk->port.settings;
    char interface[IF_NAMESIZE];
    dpdk->nic.mtu = conf->rxmode.mtu =
        settings->mtu ? settings->mtu : MIN(nic_most_mtu(info), DEFAULT_MTU);
    if (nic_interface(dpdk, interface))
        return configure_shared(dpdk, interface, transmit_queues, conf);
    int status = configure_own(dpdk, transmit_queues, conf);
    if (status == 0 || settings->mtu || conf->rxmode.mtu == RTE_ETHER_MTU)
        return status;
    dpdk->nic.mtu = conf->rxmode.mtu = RTE_ETHER_MTU;
    status = configure_own(dpdk, transmit_queues, conf);
    if (status == 0)
        log_warning(
            "%s: it refuses jumbo frames, so those are lost; set mtu to the most that it takes",
            settings->name);
    return status;
}

static int set_pause(const struct dpdk_port *dpdk, enum rte_eth_fc_mode mode)
{
    struct rte_eth_fc_conf pause = {0};
    int status = rte_eth_dev_flow_ctrl_get(dpdk->id, &pause);
    pause.mode = mode;
    return status ? status : rte_eth_dev_flow_ctrl_set(dpdk->id, &pause);
}

/* A NIC that pauses the switch moves its losses there, where nobody counts them. Returns whether
 * flow control is off. */
static bool stop_pausing(struct dpdk_port *dpdk)
{
    struct rte_eth_fc_conf found = {0};
    char interface[IF_NAMESIZE];
    int status = rte_eth_dev_flow_ctrl_get(dpdk->id, &found);
    /* Setting it takes some links down for seconds. */
    if (status == 0 && (found.mode != RTE_ETH_FC_NONE || dpdk->driver->pauses_unasked))
        status = set_pause(dpdk, RTE_ETH_FC_NONE);
    dpdk->nic.found_pause = status ? RTE_ETH_FC_NONE : (int)found.mode;
    /* A virtual function has no say in it. */
    if (status == 0 || (status == -ENOTSUP && found.mode == RTE_ETH_FC_NONE))
        return true;
    bool is_shared = nic_interface(dpdk, interface);
    log_warning("%s: cannot turn flow control off (%s), so packets may be lost uncounted at the "
                "switch; %s%s%s",
                dpdk->port.settings->name, rte_strerror(abs(status)),
                is_shared ? "run ethtool -A " : "turn it off there", is_shared ? interface : "",
                is_shared ? " rx off tx off" : "");
    return false;
}

void nic_start(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info)
{
    char interface[IF_NAMESIZE];
    /* The driver has tried to set it up, and says nothing if it may not. */
    if (nic_interface(dpdk, interface) && !(interface_flags(interface) & IFF_UP))
        log_warning("%s: its interface is down, so it has no link; run ip link set %s up",
                    dpdk->port.settings->name, interface);
    bool is_off = stop_pausing(dpdk);
    log_info("%s: %s, MTU %u, %s timestamps, flow control %s, %s pages, %s",
             dpdk->port.settings->name, info->driver_name, dpdk->nic.mtu,
             dpdk->stamp_flag ? "NIC" : "host", is_off ? "off" : "on",
             rte_eal_has_hugepages() ? "huge" : "small", rss_start(dpdk, info));
}

void nic_restore_pause(struct dpdk_port *dpdk)
{
    if (dpdk->nic.found_pause && dpdk->nic.trouble != NIC_REMOVED)
        set_pause(dpdk, (enum rte_eth_fc_mode)dpdk->nic.found_pause);
    dpdk->nic.found_pause = RTE_ETH_FC_NONE;
}

void nic_restore_mtu(struct dpdk_port *dpdk)
{
    if (dpdk->nic.found_mtu && dpdk->nic.trouble != NIC_REMOVED)
        rte_eth_dev_set_mtu(dpdk->id, (uint16_t)dpdk->nic.found_mtu);
    dpdk->nic.found_mtu = 0;
}
