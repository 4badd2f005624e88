/* Sets a DPDK port up for capture, within what its driver offers. */
#pragma once

#include "port/dpdk/dpdk.h"

/* Settles the number of queues, RSS, the largest frame and timestamps, and makes the receive
 * pools, which thus have first call on any huge pages. */
int dpdk_configure(struct dpdk_port *dpdk, struct error *error);

/* Makes the rings. af_xdp takes the interface's traffic from here on. */
int dpdk_set_up_queues(struct dpdk_port *dpdk, struct error *error);

int dpdk_open_transmit(struct port *port, struct error *error);

/* Settles the largest frame that may be sent. */
void dpdk_follow_mtu(struct dpdk_port *dpdk);

/* It can do without, so this comes after all that any port needs. */
void dpdk_open_staging(struct dpdk_port *dpdk);
