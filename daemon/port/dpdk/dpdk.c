#include "port/dpdk/dpdk.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/dlt.h>
#include <rte_bus_vdev.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include "base/log.h"
#include "port/device.h"
#include "port/dpdk/configure.h"
#include "port/host.h"
#include "port/kernel/ethtool.h"
#include "port/kernel/interface.h"
#include "port/pci.h"
#include "port/watch.h"

int dpdk_check(int status, const char *action, struct error *error)
{
    return status ? fail(error, "DPDK cannot %s: %s", action, rte_strerror(abs(status))) : 0;
}

/* mlx4 and mana give their ports other names than their devices'. It takes the first. */
static bool find_port(const char *address, uint16_t *id)
{
    struct rte_eth_dev_info info;
    if (rte_eth_dev_get_port_by_name(address, id) == 0)
        return true;
    for (*id = rte_eth_find_next(0); *id < RTE_MAX_ETHPORTS; *id = rte_eth_find_next(*id + 1))
        if (rte_eth_dev_info_get(*id, &info) == 0 &&
            strcmp(rte_dev_name(info.device), address) == 0)
            return true;
    return false;
}

/* EAL probed it as it started. After a loss it must be probed again. */
static int find_nic(struct dpdk_port *dpdk, const char *address, struct error *error)
{
    const char *device = dpdk->port.settings->device;
    struct pci_device pci;
    if (dpdk->port.state == PORT_OPENING) {
        /* Unlike EAL's start, this knows an address only in full and in lower case. */
        char *in_full = text_format("%s%s", address, strchrnul(device, ','));
        rte_dev_probe(in_full);
        free(in_full);
    }
    if (!find_port(address, &dpdk->id))
        return host_explain_nic(device, error);
    pci_describe(device, &pci);
    TEXT_SET(dpdk->nic.address, pci.address);
    TEXT_SET(dpdk->nic.bound, pci.bound);
    return 0;
}

static int create_virtual(struct dpdk_port *dpdk, const char *device, struct error *error)
{
    char *name = device_dpdk_name(device);
    /* From 24.11, rte_dev_probe refuses arguments of more than 128 bytes. */
    const char *arguments = device + strlen(name) + (strchr(device, ',') != NULL);
    int result = 0;
    if (rte_eth_dev_get_port_by_name(name, &dpdk->id) == 0)
        result = fail_usage(error, "there is a device named %s already", name);
    else if (rte_vdev_init(name, arguments) || rte_eth_dev_get_port_by_name(name, &dpdk->id))
        result = fail(error, "DPDK cannot create this device; check its arguments, and that its "
                             "driver is installed");
    free(name);
    return result;
}

static int create_xdp(struct dpdk_port *dpdk, struct error *error)
{
    const char *name = device_interface(dpdk->port.settings->device);
    unsigned index = interface_index(name);
    if (!index)
        return fail(error, "no such interface; -D lists them");
    if (!dpdk->port.source.queue_count)
        dpdk->port.source.queue_count = ethtool_receive_queues(name);
    unsigned queues = dpdk->port.source.queue_count;
    if (xdp_check_interface(name, queues, error))
        return -1;
    char *device = text_format("net_af_xdp_%u,iface=%s,queue_count=%u", index, name, queues);
    int result = create_virtual(dpdk, device, error);
    free(device);
    return result;
}

static int identify(struct dpdk_port *dpdk, struct error *error)
{
    struct rte_eth_dev_info info;
    if (dpdk_check(rte_eth_dev_info_get(dpdk->id, &info), "describe the port", error))
        return -1;
    if (!dpdk->driver)
        dpdk->driver = driver_named(info.driver_name);
    if (dpdk_is_nic(dpdk)) {
        dpdk->nic.shared_index = dpdk->driver->module ? info.if_index : 0;
        nic_watch(dpdk);
    }
    if (!dpdk->driver->on_interface || !info.if_index)
        return 0;
    dpdk->interface_index = info.if_index;
    if (!*dpdk->interface && !if_indextoname(info.if_index, dpdk->interface))
        return fail_errno(error, "cannot learn its interface's name");
    return 0;
}

static int attach(struct dpdk_port *dpdk, struct error *error)
{
    const char *device = dpdk->port.settings->device;
    enum device_kind kind = device_kind(device);
    char *name = device_dpdk_name(device);
    int result = kind == DEVICE_PCI   ? find_nic(dpdk, name, error)
                 : kind == DEVICE_XDP ? create_xdp(dpdk, error)
                                      : create_virtual(dpdk, device, error);
    free(name);
    dpdk->attached = result == 0;
    return result ? -1 : identify(dpdk, error);
}

static void set_promiscuous(struct dpdk_port *dpdk)
{
    const struct port *port = &dpdk->port;
    struct error error;
    bool found = dpdk->is_xdp ? interface_flags(dpdk->interface) & IFF_PROMISC
                              : rte_eth_promiscuous_get(dpdk->id) == 1;
    bool wanted = port->use.receives && port->settings->promiscuous;
    if (wanted && dpdk->is_xdp && xdp_make_promiscuous(&dpdk->xdp, &error))
        log_warning("%s: %s", port->settings->name, error.text);
    wanted &= !dpdk->is_xdp;
    /* Also when it was found so, since starting the port applies what DPDK believes. */
    int status = wanted || found ? rte_eth_promiscuous_enable(dpdk->id) : 0;
    if (status && status != -ENOTSUP)
        log_warning("%s: cannot turn promiscuous mode on: %s", port->settings->name,
                    rte_strerror(-status));
    dpdk->made_promiscuous = wanted && !found && status == 0;
}

static int set_up_xdp(struct dpdk_port *dpdk, struct error *error)
{
    struct xdp_sockets earlier;
    xdp_find_sockets(&earlier);
    int result = dpdk_set_up_queues(dpdk, error);
    xdp_start(&dpdk->xdp, dpdk->interface_index, &earlier);
    if (!result)
        return 0;
    int mtu = interface_mtu(dpdk->interface);
    if (mtu > XDP_FRAME_BYTES)
        return fail_within(error,
                           "most drivers refuse XDP at an MTU of %d; lower it, or give the "
                           "interface's name without xdp:",
                           mtu);
    return fail_within(error, "af_xdp takes CAP_NET_RAW, CAP_NET_ADMIN, CAP_IPC_LOCK and "
                              "CAP_SYS_ADMIN, and an interface that no other program has claimed");
}

static int start(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    if (dpdk->is_xdp ? set_up_xdp(dpdk, error) : dpdk_set_up_queues(dpdk, error))
        return -1;
    set_promiscuous(dpdk);
    if (dpdk_check(rte_eth_dev_start(dpdk->id), "start the port", error))
        return -1;
    dpdk->started = true;
    dpdk->emptied = 0;
    dpdk_counts_begin(dpdk);
    struct rte_eth_dev_info info;
    if (dpdk_is_nic(dpdk) && rte_eth_dev_info_get(dpdk->id, &info) == 0) {
        nic_start(dpdk, &info);
        if (port->state == PORT_OPEN)
            port_watch_link(port);
    }
    dpdk_open_staging(dpdk);
    if (dpdk->is_xdp)
        log_warning("%s: the host no longer gets the traffic that arrives on %s",
                    port->settings->name, dpdk->interface);
    return 0;
}

static bool link_is_up(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    struct rte_eth_link link;
    if (dpdk->interface_index)
        return interface_flags(dpdk->interface) & IFF_RUNNING;
    if (dpdk_is_nic(dpdk))
        return nic_link_is_up(dpdk);
    return rte_eth_link_get_nowait(dpdk->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

static int check_device(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    if (dpdk_is_nic(dpdk))
        return nic_check_device(dpdk, error);
    return dpdk->interface_index ? interface_check_up(dpdk->interface, error) : 0;
}

static int check_open(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    if (dpdk->interface_index &&
        interface_check_same(dpdk->interface, dpdk->interface_index, error))
        return -1;
    dpdk_follow_mtu(dpdk);
    if (dpdk->is_xdp)
        return xdp_check_open(&dpdk->xdp, dpdk->interface, port->source.queue_count, error);
    return dpdk_is_nic(dpdk) ? nic_check_open(dpdk, error) : 0;
}

/* A virtual device's name stays taken until it is removed, and VFIO waits for a NIC until then. */
static void detach(struct dpdk_port *dpdk)
{
    struct rte_eth_dev_info info;
    bool described = rte_eth_dev_info_get(dpdk->id, &info) == 0;
    nic_unwatch(dpdk);
    rte_eth_dev_close(dpdk->id);
    if (described && (dpdk->interface_index || dpdk->port.state != PORT_OPEN))
        rte_dev_remove(info.device);
}

static void close_port(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    dpdk_counts_end(dpdk);
    nic_restore_pause(dpdk);
    /* A driver would find the interface by its name, which another may have now. */
    if (dpdk->made_promiscuous && port->state == PORT_OPEN)
        rte_eth_promiscuous_disable(dpdk->id);
    if (dpdk->started)
        rte_eth_dev_stop(dpdk->id);
    nic_restore_mtu(dpdk);
    if (dpdk->attached)
        detach(dpdk);
    xdp_close(&dpdk->xdp);
    /* A driver may not give back the buffers in its rings. */
    for (unsigned queue = 0; queue < MAX_QUEUES; queue++) {
        rte_mempool_free(dpdk->receive_pools[queue]);
        dpdk->receive_pools[queue] = NULL;
    }
    dpdk->made_promiscuous = dpdk->started = dpdk->attached = false;
}

static int reopen(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    if (attach(dpdk, error) || dpdk_configure(dpdk, error))
        return -1;
    dpdk_follow_mtu(dpdk);
    return start(port, error);
}

static void free_port(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    dpdk_sink_ops.finish(&port->sink);
    close_port(port);
    rte_mempool_free(dpdk->transmit_pool);
    rte_mempool_free(dpdk->staging_pool);
    pthread_mutex_destroy(&dpdk->counts.lock);
    free(dpdk);
}

struct port *dpdk_port_open(const struct port_settings *settings, struct port_use use,
                            struct error *error)
{
    static const struct port_ops ops = {
        .start = start,
        .open_transmit = dpdk_open_transmit,
        .receive = dpdk_receive,
        .count = dpdk_count,
        .link_is_up = link_is_up,
        .check_device = check_device,
        .check_open = check_open,
        .close = close_port,
        .reopen = reopen,
        .free = free_port,
    };
    struct dpdk_port *dpdk =
        allocate(sizeof *dpdk + settings->transmit_queues * sizeof *dpdk->senders);
    struct port *port = &dpdk->port;
    dpdk->is_xdp = device_kind(settings->device) == DEVICE_XDP;
    dpdk->is_pci = device_kind(settings->device) == DEVICE_PCI;
    pthread_mutex_init(&dpdk->counts.lock, NULL);
    port->ops = &ops;
    port->settings = settings;
    port->use = use;
    port->source = (struct source){
        .ops = &port_source_ops,
        .link = {.dlt = DLT_EN10MB, .type = LINK_TYPE_ETHERNET, .snaplen = MAX_PACKET_BYTES},
        .queue_count = use.receives || dpdk->is_xdp ? settings->queues : 1,
    };
    port->sink.ops = &dpdk_sink_ops;
    port->sink.queue_count = settings->transmit_queues;
    for (unsigned queue = 0; queue < settings->transmit_queues; queue++)
        dpdk->senders[queue].queue = (uint16_t)queue;
    if (attach(dpdk, error) || dpdk_configure(dpdk, error)) {
        free_port(port);
        return NULL;
    }
    port->source.is_urgent = !dpdk->driver->fed_by_kernel;
    return port;
}
