/* A live port, which may be a source, a sink or both. */
#pragma once

#include <stdio.h>

#include "block/sink.h"
#include "block/source.h"
#include "config/settings.h"

/* What the run wants of a port. */
struct port_use {
    bool receives;
    bool transmits;    /* from the start */
    bool may_transmit; /* then, or after a reload */
    bool prompt;       /* what it receives should not linger, as when it may be forwarded */
    bool spins;        /* receive never sleeps */
    bool is_blocking;  /* transmit may wait, because the packets come from a file */
    bool resumes;      /* the run goes on if the device is lost, and waits for it to return */
};

/* Only port_watch changes it, in this order and round again. */
enum port_state {
    PORT_OPEN,
    PORT_CLOSING, /* the device is lost, and threads are still leaving it */
    PORT_CLOSED,
    PORT_OPENING,
};

struct port {
    const struct port_ops *ops;
    const struct port_settings *settings;
    struct port_use use;
    atomic_bool transmits;    /* it is able to */
    atomic_bool forwarded_to; /* rules that were accepted have named it */
    struct source source;
    struct sink sink;
    _Atomic enum port_state state;
    atomic_bool link_was_down; /* when port_watch last looked */
    atomic_uint link_mbps;     /* 0 unless it is known */
    char problem[256];         /* empty, or why it cannot work; under the pipeline's lock */
    char why_lost[256];        /* leaving PORT_OPEN publishes it */
    uint64_t retry_ns;         /* when it may next be opened */
    uint64_t retry_delay_ns;
    /* A bit for each queue that has yet to be drained since the device was opened. They keep it
     * open, since it may be lost before a receive thread has come to it. */
    _Atomic uint64_t undrained;
    atomic_uint users CACHE_ALIGNED; /* threads between port_enter and port_leave */
};

/* One thread at a time, but for `receive`. */
struct port_ops {
    /* Packets may arrive from here on. */
    int (*start)(struct port *port, struct error *error);
    /* Makes the sink usable, before or after the start. */
    int (*open_transmit)(struct port *port, struct error *error);
    /* A thread for each queue. Fills the rx ring until port_is_ending, and then takes what has
     * arrived already. */
    void (*receive)(struct port *port, unsigned queue, struct rx_ring *rx_ring,
                    const atomic_bool *stop);
    /* As for a source. It is called in every state. */
    struct source_counts (*count)(struct port *port);
    bool (*link_is_up)(struct port *port);
    /* Fails unless the device that now has the port's name can carry its traffic. It is cheap, and
     * is called in every state. */
    int (*check_device)(struct port *port, struct error *error);
    /* Fails if what the port has open will never work again. */
    int (*check_open)(struct port *port, struct error *error);
    /* Upkeep of an open port that is too slow for a receive thread. It may be NULL. */
    void (*tend)(struct port *port);
    /* Lets go of the device, which no thread is using. Counts and queued packets stay. */
    void (*close)(struct port *port);
    /* Opens and starts a closed port. On failure the caller closes it. */
    int (*reopen)(struct port *port, struct error *error);
    void (*free)(struct port *port);
};

struct port_use port_use_of(const struct settings *settings, unsigned index);
bool port_is_used(const struct settings *settings, unsigned index);

/* Opens every port that the run may use, without starting it; an unused one stays NULL. DPDK starts
 * with the first port that needs it. On failure too, the caller calls ports_close. */
int ports_open(const struct settings *settings, struct port *ports[MAX_PORTS], struct error *error);
void ports_close(struct port *ports[MAX_PORTS]);

/* Starts them. A NIC that only transmits is given time to find its link before any port receives.
 */
int ports_start(struct port *ports[MAX_PORTS], struct error *error);

/* Does nothing if the port transmits already. */
int port_open_transmit(struct port *port, struct error *error);

/* In Mbit/s, or 0 if the device does not tell. The thread that calls port_watch. */
unsigned port_line_rate(struct port *port);

/* The link type that the device would have, learnt without opening it. */
int port_expected_dlt(const struct port_settings *port);

/* Whether it would tell the packets that the host sends from those that it receives. */
bool port_has_direction(const struct port_settings *port);

/* As tcpdump's -L does. */
int port_list_link_types(const struct port_settings *port, FILE *out, struct error *error);

/* The source of every port. While the device is lost it keeps the rx ring's time moving. */
extern const struct source_ops port_source_ops;

/* Any thread. If this returns true, the device stays open until port_leave. */
static inline bool port_enter(struct port *port)
{
    /* port_watch stores the state and then reads the users, so one of the two sees the other. */
    port->users++;
    if (port->state == PORT_OPEN)
        return true;
    port->users--;
    return false;
}

/* The thread that has just opened or started it. */
static inline void port_await_drain(struct port *port)
{
    if (port->use.receives)
        port->undrained = UINT64_MAX >> (64 - port->source.queue_count);
}

static inline void port_leave(struct port *port)
{
    port->users--;
}

static inline bool port_is_ending(const struct port *port, const atomic_bool *stop)
{
    return atomic_load_explicit(stop, memory_order_relaxed) ||
           atomic_load_explicit(&port->state, memory_order_relaxed) != PORT_OPEN;
}
