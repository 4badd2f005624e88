/* Devices as users name them. */
#pragma once

#include <stdio.h>

#include "base/error.h"

enum device_kind {
    DEVICE_PCI,     /* 0000:3b:00.0, perhaps with ",driver arguments" */
    DEVICE_XDP,     /* xdp:eth1 */
    DEVICE_VIRTUAL, /* net_memif0,role=server */
    DEVICE_KERNEL,  /* eth1 */
};

#define DEVICE_ANY "any"
#define DEVICE_XDP_PREFIX "xdp:"

enum device_kind device_kind(const char *device);

/* The kernel's name for an xdp: device or a kernel interface. */
const char *device_interface(const char *device);

/* Whether this host is known to lack it. */
bool device_is_absent(const char *device);

/* The name by which DPDK knows a PCI or virtual device. The caller frees it. */
char *device_dpdk_name(const char *device);

/* The numbered list that -D prints: the kernel's interfaces, then PCI network devices. */
int device_list(FILE *out, struct error *error);

/* The device with that number in the list. The caller frees it. NULL on failure. */
char *device_by_number(uint64_t number, struct error *error);
