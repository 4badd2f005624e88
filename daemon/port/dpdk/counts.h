/* What a device lost while the run was using it. Its own counts go on rising when nobody reads its
 * rings, and start again when it is opened again. */
#pragma once

#include <pthread.h>

#include "port/port.h"
#include "port/rise.h"

enum device_count {
    DEVICE_MISSED,
    DEVICE_ERRORS,
    DEVICE_NOMBUF,
    DEVICE_UNSENT, /* frames that the driver took, and then failed to send */
    DEVICE_COUNT_KINDS,
};

struct dpdk_counts {
    pthread_mutex_t lock; /* a receive thread takes it only as it ends */
    bool is_started;
    bool is_receiving;
    bool is_unknown;
    struct rise rises[DEVICE_COUNT_KINDS];
};

struct dpdk_port;

/* The device has started, and is about to stop. */
void dpdk_counts_begin(struct dpdk_port *dpdk);
void dpdk_counts_end(struct dpdk_port *dpdk);

/* Any thread. What it loses on receive from here on is not the run's. */
void dpdk_counts_end_receive(struct dpdk_port *dpdk);

/* It also moves frames that the NIC failed to send from `sent` to `write_error`. */
struct source_counts dpdk_count(struct port *port);
