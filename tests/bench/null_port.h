/* The benchmark's stand-in for the ports that are forwarded to. Each is DPDK's null device with
 * another transmit routine, which frees frames in bulk as a NIC's driver does. */
#pragma once

#include "fake_port.h"
#include "histogram.h"

/* The caller frees it. */
char *null_port_device(unsigned number);

/* What it does with the frames' stamps. */
enum inspection {
    INSPECTION_NONE,
    INSPECTION_LATENCY, /* it times a sample of the frames, which needs STAMPING_DUE */
    INSPECTION_FULL,    /* it checks every frame's bytes and order, which needs STAMPING_POLLED */
};

struct null_port;

struct null_port_counts {
    uint64_t frames;
    uint64_t inspected;    /* in full; the next three are among these */
    uint64_t wrong_bytes;  /* or it should not have been kept */
    uint64_t out_of_order; /* among its receive queue's */
    uint64_t overtaken;    /* by a later one from another receive queue */
};

/* Once the devices have started, and before anything transmits. Returns NULL on failure. */
struct null_port *null_port_attach(unsigned port_count, unsigned queues_each,
                                   const struct fake_port fake_ports[], unsigned fake_port_count,
                                   struct error *error);

/* Once the device has stopped. Accepts NULL. */
void null_port_free(struct null_port *null_port);

/* Any thread. */
void null_port_inspect(struct null_port *null_port, enum inspection inspection);

/* Once nothing transmits any more. */
struct null_port_counts null_port_count(const struct null_port *null_port);
struct latency null_port_latency(const struct null_port *null_port);
