#include "port/pci.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/huge_pages.h"
#include "base/sysfs.h"
#include "port/device.h"

bool pci_describe(const char *device, struct pci_device *pci)
{
    char *address = device_dpdk_name(device);
    char group[16];
    int64_t vendor = sysfs_number(-1, PCI_FOLDER "/%s/vendor", address);
    sysfs_link(group, sizeof group, PCI_FOLDER "/%s/iommu_group", address);
    *pci = (struct pci_device){
        .vendor = (uint16_t)vendor,
        .id = (uint16_t)sysfs_number(0, PCI_FOLDER "/%s/device", address),
        .class = (uint16_t)(sysfs_number(0, PCI_FOLDER "/%s/class", address) >> 8),
        .node = (int)sysfs_number(ANY_NODE, PCI_FOLDER "/%s/numa_node", address),
        .group = *group ? (int)strtol(group, NULL, 10) : NO_GROUP,
        .has_iommu = *group && !sysfs_find(NULL, 0, "/dev/vfio/noiommu-%s", group),
    };
    TEXT_SET(pci->address, address);
    sysfs_link(pci->bound, sizeof pci->bound, PCI_FOLDER "/%s/driver", address);
    sysfs_find(pci->interface, sizeof pci->interface, PCI_FOLDER "/%s/{,virtio*/}net/*", address);
    pci->driver = driver_of_pci(pci->vendor, pci->id);
    free(address);
    return vendor >= 0;
}

void pci_each(const char *folder, bool (*visit)(const struct pci_device *pci, void *context),
              void *context)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    bool goes_on = true;
    for (int i = 0; i < count; i++) {
        struct pci_device pci;
        if (goes_on && pci_describe(entries[i]->d_name, &pci))
            goes_on = visit(&pci, context);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

bool pci_is_silent(const char *address)
{
    char *path = text_format(PCI_FOLDER "/%s/config", address);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t class = 0;
    free(path);
    if (fd < 0)
        return !sysfs_find(NULL, 0, PCI_FOLDER "/%s/vendor", address);
    /* A virtual function's vendor always reads as ones. */
    fd_read_at(fd, &class, sizeof class, PCI_CLASS_REVISION);
    close(fd);
    return class == UINT32_MAX;
}

bool pci_uses_physical_addresses(const struct pci_device *pci)
{
    return strstr(pci->bound, "uio") || (strcmp(pci->bound, "vfio-pci") == 0 && !pci->has_iommu);
}
