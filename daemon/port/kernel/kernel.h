/* An interface that stays shared with the host: received through libpcap's kernel rings, and sent
 * to through a packet socket. */
#pragma once

#include "block/spool.h"
#include "port/kernel/rings.h"
#include "port/rise.h"

/* Refuses what such a port cannot do, without opening it. */
int kernel_check(const struct port_settings *settings, struct port_use use, struct error *error);

/* Returns NULL on failure. */
struct port *kernel_port_open(const struct port_settings *settings, struct port_use use,
                              struct error *error);

int kernel_expected_dlt(const char *device);

/* The rest is for this folder's files. */
struct kernel_port {
    struct port port;
    bool is_interface; /* libpcap's own devices, such as "any", are not */
    unsigned index;    /* of the one that it has opened */
    struct rings rings;
    counter missed; /* by a ring or by the interface */
    struct rise errors;
    atomic_bool failed; /* receive has; setting it publishes the next */
    char failure[PCAP_ERRBUF_SIZE];
    int socket;
    struct spool spool;
    bool stuck;
};

extern const struct sink_ops kernel_sink_ops;

void kernel_receive(struct port *port, unsigned queue, struct rx_ring *rx_ring,
                    const atomic_bool *stop);
int kernel_transmit_check(const char *name, struct port_use use, struct error *error);
int kernel_transmit_open(struct port *port, struct error *error);
