/* PCAP-over-IP as a sink: it listens, and gives each reader a pcap header and then the packets.
 *
 * The readers share one spool. A packet is sent once every reader's host has acknowledged it. A
 * reader that falls far behind another skips ahead, so that it alone loses packets. */
#pragma once

#include "capture/write/format.h"

struct pcap_server;

/* It copies the settings. `earlier` may be one at the same address, whose socket it then shares.
 * Returns NULL on failure. */
struct pcap_server *pcap_server_open(const struct capture_settings *capture,
                                     const struct supply *supply, const struct pcap_server *earlier,
                                     struct error *error);

/* Accepts NULL. */
void pcap_server_free(struct pcap_server *server);

struct sink *pcap_server_sink(struct pcap_server *server);
const struct capture_settings *pcap_server_settings(const struct pcap_server *server);

/* Any thread. It takes new readers only while this is so, which at first it is. */
void pcap_server_set_in_force(struct pcap_server *server, bool in_force);
