/* A port that DPDK drives: a NIC, an interface through af_xdp, or a virtual device. */
#pragma once

#include <net/if.h>

#include "port/dpdk/counts.h"
#include "port/dpdk/memory.h"
#include "port/dpdk/nic.h"
#include "port/dpdk/xdp.h"
#include "port/port.h"

/* EAL has started. Returns NULL on failure. */
struct port *dpdk_port_open(const struct port_settings *settings, struct port_use use,
                            struct error *error);

/* The rest is for this folder's files. */

/* A transmit queue. Frames wait in its backlog until the driver takes them. */
struct dpdk_sender {
    uint16_t queue;
    uint64_t head;
    uint64_t tail;
    uint64_t last_sent_ns;
    struct rte_mbuf *backlog[DPDK_BACKLOG];
} CACHE_ALIGNED;

struct dpdk_port {
    struct port port;
    const struct driver *driver;
    uint16_t id;
    bool attached;
    bool started;
    bool made_promiscuous;
    bool is_xdp;
    bool is_pci;
    struct nic nic;
    uint16_t receive_ring;
    uint16_t transmit_ring;
    char interface[IF_NAMESIZE]; /* the kernel's, if the driver has sockets on one */
    unsigned interface_index;    /* 0 if it has none */
    struct xdp xdp;
    struct rte_mempool *receive_pools[MAX_QUEUES];
    int stamp_offset;    /* of the NIC's timestamp in an mbuf */
    uint64_t stamp_flag; /* 0 if the NIC gives none */

    atomic_uint emptied; /* queues that have been found empty since receive was told to end */

    struct dpdk_counts counts;

    struct rte_mempool *transmit_pool;
    struct rte_mempool *staging_pool; /* NULL if there was no memory for it */
    uint32_t buffer_frame;            /* the largest that the driver and the pool can take */
    _Atomic uint32_t largest_frame;   /* and the link too */
    uint32_t backlog_most;            /* for each sender */
    struct dpdk_sender senders[];
};

static inline bool dpdk_is_nic(const struct dpdk_port *dpdk)
{
    return !dpdk->driver->is_virtual;
}

/* Fails unless a call of DPDK's gave 0. */
int dpdk_check(int status, const char *action, struct error *error);

extern const struct sink_ops dpdk_sink_ops;

void dpdk_receive(struct port *port, unsigned queue, struct rx_ring *rx_ring,
                  const atomic_bool *stop);

/* How long an idle queue may sleep. `link_mbps` is 0 if no link limits the traffic. */
uint64_t dpdk_longest_sleep(unsigned queue_count, unsigned ring_frames, unsigned link_mbps);
