/* The two kernel rings through which an interface is received.
 *
 * The kernel hands over a block of a ring when it is full or has waited for a timeout, and a block
 * must hold the largest packet. So a ring that hands packets over within 1 ms holds only a quarter
 * of a second, however slow the link. The two rings are therefore a fanout group with rollover:
 * every packet goes to the main ring while that has room, and otherwise to the overflow ring,
 * whose long timeout makes it last through a pause. */
#pragma once

#include <pcap/pcap.h>

#include "port/port.h"

struct ring {
    pcap_t *handle;
    uint64_t handover_ns;   /* a packet can be read this long after its arrival, at the latest */
    uint64_t fraction_ns;   /* the unit of libpcap's stamps */
    struct pcap_stat stats; /* when ring_count_missed last looked */
};

struct rings {
    struct ring main;
    struct ring overflow; /* its handle is NULL if the device cannot have one */
};

/* Learns the link type, and leaves no handle open. */
int rings_probe(const struct port *port, struct link *link, struct error *error);

/* Refuses another link type than the port's source has. On failure too, the caller closes them. */
int rings_open(struct rings *rings, const struct port *port, struct error *error);
void rings_close(struct rings *rings);

/* The packets that it has lost since the last call. */
uint64_t ring_count_missed(struct ring *ring);
