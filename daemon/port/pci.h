/* A PCI device as sysfs shows it. Nothing here opens or changes one. */
#pragma once

#include <net/if.h>

#include "port/dpdk/driver.h"

#define PCI_FOLDER "/sys/bus/pci/devices"
#define PCI_CLASS_ETHERNET 0x0200
#define NO_GROUP (-1)

struct pci_device {
    char address[32];
    uint16_t vendor;
    uint16_t id;
    uint16_t class;
    int node;                    /* or ANY_NODE */
    int group;                   /* the IOMMU's, or NO_GROUP */
    bool has_iommu;              /* VFIO's unsafe mode makes up a group without one */
    char bound[32];              /* the kernel's driver, or empty */
    char interface[IF_NAMESIZE]; /* the kernel's, or empty */
    const struct driver *driver; /* DPDK's, as far as the identifiers tell */
};

/* `device` may have driver arguments after it. Returns whether it is there. */
bool pci_describe(const char *device, struct pci_device *pci);

/* Calls `visit` for each device that is linked in the folder, in order, until it returns false. */
void pci_each(const char *folder, bool (*visit)(const struct pci_device *pci, void *context),
              void *context);

/* Whether the device has gone, or reads as all ones, as one does that was pulled out. */
bool pci_is_silent(const char *address);

/* Whether DPDK would reach it by physical addresses, for lack of an IOMMU. */
bool pci_uses_physical_addresses(const struct pci_device *pci);
