/* What only a NIC has: an MTU, flow control, resets and removal. Main thread, unless it says. */
#pragma once

#include <net/if.h>
#include <stdatomic.h>

#include "base/error.h"

enum nic_trouble {
    NIC_SOUND,
    NIC_RECOVERING, /* its driver is mending it, and must be left alone */
    NIC_RESET,
    NIC_REMOVED,
};

struct nic {
    char address[32];      /* empty unless it is a PCI device */
    char bound[32];        /* the kernel's driver when it was opened */
    unsigned shared_index; /* of the kernel's interface, if the NIC stays with that driver */
    unsigned mtu;
    unsigned found_mtu; /* 0 unless the kernel's has been changed */
    int found_pause;    /* an rte_eth_fc_mode to restore; 0 is none */
    bool is_watched;
    int link_failure; /* the errno of the latest query, or 0 */
    _Atomic enum nic_trouble trouble;
    atomic_bool has_recovered; /* and so its counters have started again; the counts clear it */
};

struct dpdk_port;
struct rte_eth_conf;
struct rte_eth_dev_info;

/* Any thread. The name of the interface that it shares with the kernel. Returns whether there is
 * one. */
bool nic_interface(const struct dpdk_port *dpdk, char name[IF_NAMESIZE]);

/* Configures the port with the MTU that the settings ask for, or else the one that it had. Returns
 * DPDK's status. */
int nic_configure(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info,
                  uint16_t transmit_queues, struct rte_eth_conf *conf);

/* The most that the device allows. */
unsigned nic_most_mtu(const struct rte_eth_dev_info *info);

/* Once the port has started. It says what is in force. */
void nic_start(struct dpdk_port *dpdk, const struct rte_eth_dev_info *info);

/* Before the port stops, and after: they put back what the kernel's driver would miss. */
void nic_restore_pause(struct dpdk_port *dpdk);
void nic_restore_mtu(struct dpdk_port *dpdk);

/* These are in nic_watch.c. Between the first two, the driver's and VFIO's warnings are heard. */
void nic_watch(struct dpdk_port *dpdk);
void nic_unwatch(struct dpdk_port *dpdk);

/* Any thread. Whether the device must not be asked anything. */
bool nic_is_troubled(const struct dpdk_port *dpdk);

/* As the port's operations of these names. */
bool nic_link_is_up(struct dpdk_port *dpdk);
int nic_check_device(struct dpdk_port *dpdk, struct error *error);
int nic_check_open(struct dpdk_port *dpdk, struct error *error);
