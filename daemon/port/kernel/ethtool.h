/* What ethtool would say of one of the kernel's interfaces. None of it needs a privilege. */
#pragma once

#include "base/common.h"

#define ETHTOOL_BUS_BYTES 32

/* The address of its device, which need not be a PCI one. Returns whether it is known. */
bool ethtool_bus(const char *name, char address[ETHTOOL_BUS_BYTES]);

/* 1 if the driver does not say. */
unsigned ethtool_receive_queues(const char *name);

/* In Mbit/s. 0 if the driver does not say. */
unsigned ethtool_speed(const char *name);

/* Whether it sends or obeys pause frames. */
bool ethtool_pauses(const char *name);

/* By the kernel's name for it, such as rx-gro. */
bool ethtool_has_feature(const char *name, const char *feature);

/* One of the counters of `ethtool -S`, or 0. */
uint64_t ethtool_counter(const char *name, const char *counter);
