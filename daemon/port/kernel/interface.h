/* Facts about one of the kernel's interfaces, in this network namespace. Any thread. */
#pragma once

#include <net/if.h>

#include "base/error.h"

/* Makes that ioctl, and returns whether it worked. */
bool interface_ask(const char *name, unsigned long question, struct ifreq *request);

/* 0 if there is no such interface. One that is made again under the same name has another. */
unsigned interface_index(const char *name);

/* IFF_UP and the like; 0 if there is no such interface. */
unsigned interface_flags(const char *name);

/* -1 if it is not known. */
int interface_mtu(const char *name);

/* ARPHRD_ETHER and the like; -1 if it is not known. */
int interface_hardware(const char *name);

/* Whether its frames have an Ethernet header. */
bool interface_is_ethernet(const char *name);

/* Fails unless the name still belongs to the interface with that index. */
int interface_check_same(const char *name, unsigned index, struct error *error);

/* Fails if there is no such interface, or it has been set down. It need not have a link. */
int interface_check_up(const char *name, struct error *error);

struct interface_details {
    uint64_t missed;      /* packets for which the NIC had no buffer */
    uint64_t errors;      /* damaged frames */
    uint32_t xdp_program; /* its id, or 0 */
};

/* This waits while the kernel is changing any interface. Returns false if it cannot tell. */
bool interface_read_details(unsigned index, struct interface_details *details);
