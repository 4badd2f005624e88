/* What a driver's own report does not say. */
#pragma once

#include "base/error.h"

struct driver {
    const char *name; /* empty for a NIC's, which any that is not listed is taken to be */
    bool no_dma;
    bool hides_losses;
    bool errors_are_reads; /* `ierrors` counts reads that failed, not packets */
    bool one_queue;        /* each further queue would get a copy of the same packets */
    bool one_sender;
    bool on_interface; /* it has sockets on one of the kernel's, and cannot tell when that goes */
    bool one_buffer;   /* a frame that it sends must fit in `bsize` */
    const char *refusal;
};

/* For a driver's name, or a virtual device's, which starts with it. */
const struct driver *driver_named(const char *name);

/* Refuses what the driver cannot do on any device. */
int driver_check(const struct driver *driver, unsigned receive_queues, unsigned transmit_queues,
                 struct error *error);

/* Refuses more queues than a device has. `kind` is "receive" or "transmit". */
int driver_check_queues(const char *kind, unsigned wanted, unsigned most, struct error *error);

/* The largest frame that the driver can send whole on that device, or UINT32_MAX. */
uint32_t driver_largest_frame(const struct driver *driver, const char *device);
