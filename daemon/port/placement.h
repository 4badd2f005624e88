/* Keeps threads and memory on the NIC's NUMA node. It does nothing on a host with one node, or if
 * the operator has set a memory policy, and it never adds a core to those that a thread may use. */
#pragma once

#include "config/settings.h"

/* The node of the NIC behind a PCI address or an interface, or ANY_NODE. */
int placement_node_of(const char *device);

/* Main thread, before the run's memory is made. If the NICs that receive share a node, or else
 * those that transmit, the process and its workers move there. */
void placement_settle(const struct settings *settings);

/* For ports on several nodes: these move the calling thread, and a queue's memory. */
void placement_move_thread(const struct port_settings *port);
void placement_move_memory(const struct port_settings *port, void *start, size_t size_bytes);

/* In sixteenths of the cores. The rest go to what follows receive, which some settings make costly.
 */
enum receive_share {
    RECEIVE_SHARE_RECORDING = 4, /* with history or stripes */
    RECEIVE_SHARE_DEDUP = 5,
    RECEIVE_SHARE_INDICATORS = 7,
    RECEIVE_SHARE_USUAL = 8,
};

enum receive_share placement_receive_share(const struct settings *settings);

/* How many receive queues a NIC gets. */
unsigned placement_default_queues(enum receive_share share);
