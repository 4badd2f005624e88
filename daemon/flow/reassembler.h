/* Joins the IP fragments of a tunnel's packet, so that the tunnel can be stripped. An IDS takes
 * what is still in a tunnel for another flow than the stripped packets around it. Other fragments
 * stay as they are, since an IDS should judge those itself. One thread at a time. */
#pragma once

#include "base/clock.h"
#include "flow/ready_frames.h"

/* A tunnel's end sends a packet's fragments together, and soon uses their identification again. */
#define REASSEMBLY_NS SECOND
/* One receive queue can be a whole ring behind the others, which go on beginning datagrams. This is
 * still too few for a counter of identifications to come round to a left-over fragment's. */
#define REASSEMBLY_DATAGRAMS 16384
#define REASSEMBLY_BYTES (16 * MIB)

struct reassembler;

struct reassembler *reassembler_new(void);
/* No fragment may be waiting. */
void reassembler_free(struct reassembler *reassembler);

/* For a stripped frame, which it may add to `ready` without a copy. Returns by how many packets
 * joining has made them fewer. */
unsigned reassembler_take(struct reassembler *reassembler, struct packet frame,
                          struct packet_metadata metadata, uint64_t clock_ns,
                          struct ready_frames *ready);

/* The fragments that have waited for too long by then become ready as they are. */
void reassembler_expire(struct reassembler *reassembler, uint64_t clock_ns,
                        struct ready_frames *ready);

/* The fragments that are not ready. */
size_t reassembler_waiting(const struct reassembler *reassembler);
