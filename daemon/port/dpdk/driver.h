/* What a driver's own report does not say. */
#pragma once

#include "config/settings.h"

struct driver {
    const char *name; /* DPDK's; empty for a NIC's that is not listed */
    const char *refusal;

    /* A virtual device's. */
    bool is_virtual;
    bool no_dma;
    bool one_queue; /* each further queue would get a copy of the same packets */
    bool one_sender;
    bool on_interface;  /* it has sockets on one of the kernel's, and cannot tell when that goes */
    bool fed_by_kernel; /* whose threads need a core to deliver its packets */
    bool one_buffer;    /* a frame that it sends must fit in `bsize` */

    /* Its NICs, where they must be known before DPDK starts. */
    uint16_t vendor;
    const uint16_t (*ids)[2]; /* ranges, until one of zeros; NULL for all */
    const char *module;       /* the kernel's driver, if the NIC stays bound to that */
    const char *firmware;     /* a file under /lib/firmware that it cannot do without */
    const char *firmware_key; /* a driver argument that lifts that need */

    /* Its rings and frames. */
    uint16_t longest_ring;
    uint8_t extra_rings;  /* as many buffers again as fill the receive ring, so many times */
    uint8_t least_frame;  /* sending a shorter one hangs the NIC, or blocks the queue */
    bool whole_frames;    /* chained buffers would cost it most of its ring and its vector code */
    bool power_of_two;    /* some or all of its devices take only such a number of queues */
    bool refuses_late;    /* all do, and refuse another only as they start */
    bool host_limits_mtu; /* only rte_eth_dev_set_mtu tells if the host refuses it */
    bool takes_rss_key;   /* though it gives the key's size as 0 */
    bool hides_own_key;   /* a device that keeps its own RSS key fails when asked for it */
    bool steers_tunnels;  /* it hashes inner headers only by flow rules */
    bool pauses_unasked;  /* flow control may be on, though it says so only with a link */
    bool stamps_rightly;  /* its stamps and rte_eth_read_clock come from one clock */
    bool needs_timers;    /* it notices a reset only if the program runs DPDK's timers */

    /* Its counts. */
    bool hides_losses;            /* it never sets `imissed` */
    bool errors_are_reads;        /* `ierrors` counts reads that failed, not packets */
    bool errors_are_losses;       /* `ierrors` counts sound packets that it dropped */
    const char *missed_xstat;     /* losses that `imissed` leaves out */
    const char *too_long_xstat;   /* frames over the MTU, which `ierrors` includes */
    const char *too_long_ethtool; /* the same, where only the kernel's driver counts them */
    const char *error_xstats[3];  /* damage that `ierrors` leaves out */
};

/* For a driver's name, or a virtual device's, which starts with it. */
const struct driver *driver_named(const char *name);

/* For a device's identifiers. One whose driver has no `vendor` passes for a NIC that is not listed.
 */
const struct driver *driver_of_pci(uint16_t vendor, uint16_t id);

/* Refuses what the driver cannot do on any device. */
int driver_check(const struct driver *driver, unsigned receive_queues, unsigned transmit_queues,
                 struct error *error);

/* Refuses more queues than a device has. `kind` is "receive" or "transmit". */
int driver_check_queues(const char *kind, unsigned wanted, unsigned most, struct error *error);

/* Refuses a NIC's stamps unless they are known to be right. `driver` may be NULL. */
int driver_check_timestamps(const struct driver *driver, enum timestamps timestamps,
                            struct error *error);

/* The largest frame that the driver can send whole on that device, or UINT32_MAX. */
uint32_t driver_largest_frame(const struct driver *driver, const char *device);
