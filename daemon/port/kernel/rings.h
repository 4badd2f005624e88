/* The two kernel rings through which an interface is received.
 *
 * The kernel hands over a block of a ring when it is full or has waited for a timeout, and a block
 * must hold the largest packet. So a ring that hands packets over within 1 ms holds only a quarter
 * of a second, however slow the link. When that main ring is short of room, packets therefore go to
 * an overflow ring, whose long timeout makes it last through a pause. */
#pragma once

#include <pcap/pcap.h>

#include "port/kernel/fanout_group.h"
#include "port/port.h"

/* For a timeout that is rounded up to a timer tick, and for a packet between its stamp and a ring.
 */
#define RING_SLACK_NS (25 * MS)

struct ring {
    pcap_t *handle;
    uint64_t handover_ns;   /* a packet can be read this long after its arrival, at the latest */
    uint64_t fraction_ns;   /* the unit of libpcap's stamps */
    bool has_direction;     /* frame.h can read it */
    struct pcap_stat stats; /* when ring_count_missed last looked */
};

struct rings {
    struct ring main;
    struct ring overflow; /* its handle is NULL if the device cannot have one */
    counter overflows;    /* how often receive has found new packets there */
    counter returned;     /* its value before the last return to the main ring */
    struct fanout_group group;
    uint64_t return_ns; /* the earliest time for the next return */
};

/* Learns the source's link, and whether it has directions. It leaves no handle open. */
int rings_probe(const struct port_settings *port, struct source *source, struct error *error);

/* Returns how many link types the device offers. The caller frees them with pcap_free_datalinks. */
int rings_list_dlts(const struct port_settings *port, int **dlts, struct error *error);

/* Refuses another link type than the port's source has. On failure too, the caller closes them. */
int rings_open(struct rings *rings, const struct port *port, struct error *error);
void rings_close(struct rings *rings);

/* Has packets go to the main ring again, if they have overflowed. */
void rings_tend(struct rings *rings);

/* The packets that it has lost since the last call. */
uint64_t ring_count_missed(struct ring *ring);
