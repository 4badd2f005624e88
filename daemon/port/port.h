/* A live port, which may be a source, a destination or both. */
#pragma once

#include "block/destination.h"
#include "block/source.h"
#include "config/settings.h"

/* What the run wants of a port. */
struct port_use {
    bool receives;
    bool prompt;  /* what it receives may be forwarded, and should not linger */
    bool spins;   /* receive never sleeps */
    bool patient; /* transmit may wait, because the packets come from a file */
};

struct port {
    const struct port_ops *ops;
    const struct port_settings *settings;
    struct port_use use;
    atomic_bool transmits;    /* it is able to */
    atomic_bool forwarded_to; /* rules that were accepted have named it */
    struct source source;
    struct destination destination;
    atomic_bool link_was_down; /* when port_watch last looked */
    char problem[256];         /* empty, or why it cannot work; under the pipeline's lock */
};

/* One thread at a time. */
struct port_ops {
    /* Packets may arrive from here on. */
    int (*start)(struct port *port, struct error *error);
    /* Makes the destination usable, before or after the start. */
    int (*open_transmit)(struct port *port, struct error *error);
    bool (*link_is_up)(struct port *port);
    void (*free)(struct port *port);
};

/* Opens every port that the run may use, without starting it; an unused one stays NULL. DPDK starts
 * with the first port that needs it. On failure too, the caller calls ports_close. */
int ports_open(const struct settings *settings, struct port *ports[MAX_PORTS], struct error *error);
void ports_close(struct port *ports[MAX_PORTS]);

/* Does nothing if the port transmits already. */
int port_open_transmit(struct port *port, struct error *error);

/* The link type that the device would have, learnt without opening it. */
int port_expected_dlt(const char *device);

/* Logs a change of the link. Main thread, regularly. */
void port_watch(struct port *port);
