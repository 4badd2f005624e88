/* The benchmark's stand-in for a NIC queue. rte_eth_rx_burst on an empty ring port calls it, and it
 * hands out a pool of filled mbufs in turn; the daemon frees them back into that pool. */
#pragma once

#include "block/rx_ring.h"
#include "flow_generator.h"

#define FAKE_PORT_DEVICE "net_ring0"
#define FAKE_PORT_QUEUES 16
/* As a NIC's ring would, a paced queue loses the packets that are further overdue than this. */
#define FAKE_PORT_BACKLOG 32768

struct fake_port {
    const struct oracle *oracle;
    const struct rx_ring *rx_ring;       /* or NULL */
    const struct workload *readdressing; /* NULL unless each packet gets fresh addresses */
    double packets_per_ns;               /* 0 gives as many as are asked for */
    bool stamps; /* each frame starts with the time at which it is received */
    struct flow_generator flow_generator;
    atomic_bool cut; /* set it to end the traffic */

    struct rte_mempool *pool;
    uint64_t random;
    uint64_t start_ns;
    uint64_t dropped; /* by the rx ring, as last seen */
    counter delivered;
    counter missed;
    counter kept_dropped; /* dropped packets that the oracle would have kept */
} CACHE_ALIGNED;

/* The EAL memory that one queue needs. */
size_t fake_port_memory_bytes(const struct frame_set *frame_set);

/* The fields up to the flow generator are set. Call it before anything receives. */
int fake_port_attach(struct fake_port *fake_port, unsigned queue, const struct frame_set *frame_set,
                     struct error *error);

/* Once the pipeline has finished. The cutoff may be 0. */
uint64_t fake_port_expected_kept(struct fake_port *fake_port, uint64_t cutoff_bytes);
