#include "port/dpdk/dpdk.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pcap/dlt.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include "base/log.h"
#include "port/device.h"
#include "port/dpdk/configure.h"
#include "port/kernel/interface.h"

static int find_nic(struct dpdk_port *dpdk, const char *address, struct error *error)
{
    if (rte_eth_dev_get_port_by_name(address, &dpdk->id) == 0)
        return 0;
    char *path = text_format(DEVICE_PCI_FOLDER "/%s", address);
    char *driver = device_pci_driver(address);
    if (access(path, F_OK))
        fail(error, "no such PCI device; -D lists them");
    else
        fail(error,
             "DPDK cannot drive this device, which is bound to %s; most NICs must first be given "
             "to DPDK: dpdk-devbind.py --bind vfio-pci %s",
             driver, address);
    free(driver);
    free(path);
    return -1;
}

static int create_virtual(struct dpdk_port *dpdk, const char *device, struct error *error)
{
    char *name = device_dpdk_name(device);
    int result = 0;
    if (rte_eth_dev_get_port_by_name(name, &dpdk->id) == 0)
        result = fail_usage(error, "there is a device named %s already", name);
    else if (rte_dev_probe(device) || rte_eth_dev_get_port_by_name(name, &dpdk->id))
        result = fail(error, "DPDK cannot create this device; check its arguments, and that its "
                             "driver is installed");
    free(name);
    return result;
}

static int create_xdp(struct dpdk_port *dpdk, struct error *error)
{
    const char *interface = dpdk->port.settings->device + strlen(DEVICE_XDP_PREFIX);
    if (interface_flags(interface) < 0 || strpbrk(interface, ",="))
        return fail(error, "no such interface; -D lists them");
    /* Traffic on a queue with no socket would pass unseen and uncounted. */
    unsigned queues = interface_receive_queues(interface);
    unsigned asked = dpdk->port.settings->queues;
    if (asked && asked != queues)
        return fail_usage(error,
                          "it has %u receive queues, not %u, and gpucap must take them all; "
                          "ethtool -L changes their number",
                          queues, asked);
    dpdk->interface = interface;
    dpdk->port.source.queue_count = queues;
    char *device = text_format("net_af_xdp_%u,iface=%s,queue_count=%u", if_nametoindex(interface),
                               interface, queues);
    int result = create_virtual(dpdk, device, error);
    free(device);
    return result;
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
    return result;
}

static void set_promiscuous(struct dpdk_port *dpdk)
{
    const struct port *port = &dpdk->port;
    bool found = dpdk->interface ? interface_flags(dpdk->interface) & IFF_PROMISC
                                 : rte_eth_promiscuous_get(dpdk->id) == 1;
    bool wanted = port->use.receives && port->settings->promiscuous;
    /* Also when it was found so, since starting the port applies what DPDK believes. */
    int status = wanted || found ? rte_eth_promiscuous_enable(dpdk->id) : 0;
    if (status && status != -ENOTSUP)
        log_warning("%s: cannot turn promiscuous mode on: %s", port->settings->name,
                    rte_strerror(-status));
    dpdk->made_promiscuous = wanted && !found && status == 0;
}

static int start(struct port *port, struct error *error)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    if (dpdk_set_up_queues(dpdk, error))
        return fail_from(
            error,
            dpdk->interface ? "af_xdp takes CAP_NET_RAW, CAP_NET_ADMIN, CAP_IPC_LOCK and "
                              "CAP_SYS_ADMIN, and an interface that no other program has claimed"
                            : NULL);
    set_promiscuous(dpdk);
    int status = rte_eth_dev_start(dpdk->id);
    if (status)
        return fail(error, "DPDK cannot start the port: %s", rte_strerror(-status));
    dpdk->started = true;
    dpdk_open_staging(dpdk);
    if (dpdk->interface)
        log_warning("%s: the host no longer gets the traffic that arrives on %s",
                    port->settings->name, dpdk->interface);
    return 0;
}

static bool link_is_up(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    struct rte_eth_link link;
    if (dpdk->interface)
        return interface_flags(dpdk->interface) & IFF_RUNNING;
    return rte_eth_link_get_nowait(dpdk->id, &link) || link.link_status == RTE_ETH_LINK_UP;
}

static void free_port(struct port *port)
{
    struct dpdk_port *dpdk = CONTAINER_OF(port, struct dpdk_port, port);
    dpdk_destination_ops.finish(&port->destination);
    if (dpdk->made_promiscuous)
        rte_eth_promiscuous_disable(dpdk->id);
    if (dpdk->started)
        rte_eth_dev_stop(dpdk->id);
    /* Some drivers share the NIC, and its MTU, with the host. */
    if (dpdk->found_mtu)
        rte_eth_dev_set_mtu(dpdk->id, dpdk->found_mtu);
    if (dpdk->attached)
        rte_eth_dev_close(dpdk->id);
    for (unsigned queue = 0; queue < MAX_QUEUES; queue++)
        rte_mempool_free(dpdk->receive_pools[queue]);
    rte_mempool_free(dpdk->transmit_pool);
    rte_mempool_free(dpdk->staging_pool);
    free(dpdk);
}

struct port *dpdk_port_open(const struct port_settings *settings, struct port_use use,
                            struct error *error)
{
    static const struct port_ops ops = {start, dpdk_open_transmit, link_is_up, free_port};
    struct dpdk_port *dpdk =
        allocate(sizeof *dpdk + settings->transmit_queues * sizeof *dpdk->senders);
    struct port *port = &dpdk->port;
    port->ops = &ops;
    port->settings = settings;
    port->use = use;
    port->source = (struct source){
        .ops = &dpdk_source_ops,
        .link = {.dlt = DLT_EN10MB, .type = LINK_TYPE_ETHERNET, .snaplen = MAX_PACKET_BYTES},
        .queue_count = use.receives ? settings->queues : 1,
    };
    port->destination.ops = &dpdk_destination_ops;
    port->destination.queue_count = settings->transmit_queues;
    for (unsigned queue = 0; queue < settings->transmit_queues; queue++)
        dpdk->senders[queue].queue = (uint16_t)queue;
    if (attach(dpdk, error) || dpdk_configure(dpdk, error)) {
        free_port(port);
        return NULL;
    }
    return port;
}
