/* The benchmark's stand-in for a NIC queue. rte_eth_rx_burst on an empty ring port calls it, and it
 * hands out a pool of filled mbufs in turn; the daemon frees them back into that pool. */
#pragma once

#include <math.h>

#include "base/counter.h"
#include "generator.h"
#include "pace.h"

#define FAKE_PORT_DEVICE "net_ring0"
#define FAKE_PORT_QUEUES 16
/* The rate at which a queue gives as many packets as are asked for. */
#define UNPACED INFINITY

enum stamping {
    STAMPING_NONE,
    STAMPING_DUE,    /* with the time at which each packet fell due; only when paced */
    STAMPING_POLLED, /* with the time at which it was received */
};

/* What a queue offers. */
struct load {
    double mpps; /* 0 is silence */
    enum stamping stamping;
    /* The receive thread stays in the port, in a loop that only empties the ring. What it misses
     * all the same is the host's doing. */
    bool is_control;
};

/* A fault that the port commits on purpose, to show that the checks find it. */
enum damage {
    DAMAGE_NONE,
    DAMAGE_BYTES, /* each frame's last bit is wrong */
    DAMAGE_ORDER, /* each frame changes places with its neighbour */
};
extern const char *const damage_names[];

/* Ethernet, IPv4, UDP and VXLAN. */
#define TUNNEL_BYTES 50

struct fake_port {
    unsigned wrapping_bytes; /* 0, or those before each frame */
    struct generator generator;
    const struct oracle *followed; /* for the rule of --follow; or NULL */
    enum damage damage;

    struct load next_load; /* raising `loads_asked` publishes it */
    counter loads_asked;

    /* The receive thread's. */
    struct rte_mempool *pool CACHE_ALIGNED;
    struct load load;
    counter loads_begun;
    counter delivered;
    counter missed;
    /* Of the packets that the daemon had no room for, those that each oracle would have kept. */
    uint64_t kept_dropped;
    uint64_t followed_dropped;
    struct pace pace;
} CACHE_ALIGNED;

/* In packets: what gpucap gives a NIC's queue. */
unsigned fake_port_ring_size(void);

/* The EAL memory that one queue needs. */
size_t fake_port_memory_bytes(const struct frame_set *frame_set);

/* The first three fields are set. Call it before anything receives. The queue starts silent. */
int fake_port_attach(struct fake_port *fake_port, struct error *error);

/* One thread, and only once the last load has begun. The ring then starts empty. */
void fake_port_set_load(struct fake_port *fake_port, struct load load);

static inline bool fake_port_has_begun(const struct fake_port *fake_port)
{
    return counter_get(&fake_port->loads_begun) == counter_get(&fake_port->loads_asked);
}

/* Once nothing receives any more. The cutoff may be 0. */
uint64_t fake_port_expected_kept(const struct fake_port *fake_port, uint64_t cutoff_bytes);
uint64_t fake_port_expected_followed(const struct fake_port *fake_port);
