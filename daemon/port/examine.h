/* Each looks at one side of the host, and adds what it finds. */
#pragma once

#include "port/dpdk/memory.h"
#include "port/findings.h"
#include "port/pci.h"

/* Its driver, the IOMMU, the right to open it, and firmware. With `for_service`, root looks on
 * behalf of the unit's user. */
void examine_nic(const struct pci_device *pci, const char *device, bool for_service,
                 struct findings *findings);

/* The MTU and flow control of a NIC that stays with the kernel, for a run that may change neither.
 * `mtu` may be 0. */
void examine_shared_interface(const struct pci_device *pci, unsigned mtu,
                              struct findings *findings);

void examine_slot(const struct pci_device *pci, struct findings *findings);

/* Offloads that merge the frames of a kernel interface. */
void examine_offloads(const char *interface, struct findings *findings);

/* Whether the port's cores and the GPU are on the NIC's node, which may be ANY_NODE. */
void examine_nodes(const struct port_settings *port, int node, bool uses_gpu,
                   struct findings *findings);

/* Huge pages, locked memory, and what VFIO can map. */
void examine_memory(const struct memory_plan *plan, const struct settings *settings,
                    struct findings *findings);
