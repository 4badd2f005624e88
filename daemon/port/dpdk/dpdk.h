/* A port that DPDK drives: a NIC, an interface through af_xdp, or a virtual device. */
#pragma once

#include "port/port.h"

/* EAL has started. Returns NULL on failure. */
struct port *dpdk_port_open(const struct port_settings *settings, struct port_use use,
                            struct error *error);

/* The rest is for this folder's files. */
#define DPDK_BACKLOG 4096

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
    uint16_t id;
    bool attached;
    bool started;
    bool made_promiscuous;
    bool counts_missed;
    uint16_t found_mtu; /* 0 unless it has been changed */
    uint16_t receive_ring;
    uint16_t transmit_ring;
    const char *interface; /* the kernel's, behind an xdp: device */
    struct rte_mempool *receive_pools[MAX_QUEUES];
    int stamp_offset;    /* of the NIC's timestamp in an mbuf */
    uint64_t stamp_flag; /* 0 if the NIC gives none */

    struct rte_mempool *transmit_pool;
    struct rte_mempool *staging_pool; /* NULL if there was no memory for it */
    uint32_t largest_frame;
    uint32_t backlog_most; /* for each sender */
    struct dpdk_sender senders[];
};

extern const struct source_ops dpdk_source_ops;
extern const struct destination_ops dpdk_destination_ops;
