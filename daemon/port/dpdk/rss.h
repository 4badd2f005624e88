/* Spreads a NIC's packets over its queues, with both directions of a flow on one. */
#pragma once

#include <rte_ethdev.h>

#include "port/dpdk/dpdk.h"

/* Does nothing if the NIC has no RSS. */
void rss_configure(const struct driver *driver, const struct rte_eth_dev_info *info,
                   struct rte_eth_conf *conf);

/* Once the port has started: has it hash the packets inside tunnels, if that takes flow rules.
 * Returns what is in force, in words. */
const char *rss_start(const struct dpdk_port *dpdk, const struct rte_eth_dev_info *info);
