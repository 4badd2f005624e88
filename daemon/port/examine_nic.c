#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_version.h>

#include "base/sysfs.h"
#include "base/user.h"
#include "port/examine.h"
#include "port/kernel/ethtool.h"
#include "port/kernel/interface.h"

#define SERVICE_USER "gpucap"
#define FIRMWARE_FOLDERS "/lib/firmware{/updates,}"
#define PCI_CLASS_BRIDGE 0x0604

/* Who cannot read and write the file, or NULL. */
static const char *who_is_shut_out(const char *path, bool for_service)
{
    const struct passwd *user = for_service && geteuid() == 0 ? getpwnam(SERVICE_USER) : NULL;
    struct stat status;
    if (access(path, R_OK | W_OK))
        return "this user";
    if (!user || stat(path, &status))
        return NULL;
    unsigned shift = status.st_uid == user->pw_uid ? 6 : status.st_gid == user->pw_gid ? 3 : 0;
    return (status.st_mode >> shift & 6) == 6 ? NULL : "the user " SERVICE_USER;
}

static void examine_verbs(const struct pci_device *pci, bool for_service, struct findings *findings)
{
    const char *module = pci->driver->module;
    char verbs[32];
    char path[64];
    if (strcmp(pci->bound, module) != 0) {
        findings_add(findings, EFFECT_STOPS,
                     "it is bound to %s, but DPDK drives it through %s; run modprobe %s && "
                     "dpdk-devbind.py --bind %s %s",
                     *pci->bound ? pci->bound : "no driver", module, module, module, pci->address);
        return;
    }
    if (!sysfs_find(verbs, sizeof verbs, PCI_FOLDER "/%s/infiniband_verbs/*", pci->address)) {
        findings_add(findings, EFFECT_STOPS,
                     "it has no verbs device; run modprobe -a ib_uverbs %.4s_ib", module);
        return;
    }
    snprintf(path, sizeof path, "/dev/infiniband/%s", verbs);
    const char *who = who_is_shut_out(path, for_service);
    if (who)
        findings_add(findings, EFFECT_STOPS,
                     "%s cannot open %s; run apt install rdma-core, whose udev rules allow that",
                     who, path);
}

struct group_walk {
    const struct pci_device *nic;
    struct findings *findings;
};

static bool examine_neighbour(const struct pci_device *pci, void *context)
{
    const struct group_walk *walk = context;
    if (*pci->bound && !strstr(pci->bound, "vfio") && strcmp(pci->bound, "pci-stub") != 0 &&
        pci->class != PCI_CLASS_BRIDGE && strcmp(pci->address, walk->nic->address) != 0)
        findings_add(walk->findings, EFFECT_STOPS,
                     "%s is in its IOMMU group and is bound to %s; if the host can do without that "
                     "device, run "
                     "dpdk-devbind.py --bind vfio-pci %s, or else move the NIC to another slot",
                     pci->address, pci->bound, pci->address);
    return true;
}

static void examine_vfio(const struct pci_device *pci, bool for_service, struct findings *findings)
{
    char path[64];
    bool is_bound = strcmp(pci->bound, "vfio-pci") == 0;
    if (pci_uses_physical_addresses(pci)) {
        if (for_service || !user_is_capable(CAP_SYS_ADMIN))
            findings_add(
                findings, EFFECT_STOPS,
                "it has no IOMMU, so DPDK needs physical addresses, which take CAP_SYS_ADMIN; "
                "run as root, or add intel_iommu=on to the kernel's command line and bind it to "
                "vfio-pci");
        return;
    }
    if (!pci->has_iommu)
        findings_add(
            findings, EFFECT_STOPS,
            "the IOMMU is off; turn on VT-d or AMD-Vi in the firmware, add intel_iommu=on iommu=pt "
            "to the kernel's command line, and reboot");
    if (!is_bound)
        findings_add(
            findings, EFFECT_STOPS,
            "it is bound to %s; run modprobe vfio-pci && dpdk-devbind.py --bind vfio-pci %s%s%s",
            *pci->bound ? pci->bound : "no driver", pci->address,
            *pci->interface ? ", which takes from the host its interface " : "", pci->interface);
    if (!pci->has_iommu)
        return;
    snprintf(path, sizeof path, PCI_FOLDER "/%.12s/iommu_group/devices", pci->address);
    pci_each(path, examine_neighbour, &(struct group_walk){pci, findings});
    snprintf(path, sizeof path, "/dev/vfio/%d", pci->group);
    const char *who = is_bound ? who_is_shut_out(path, for_service) : NULL;
    if (who)
        findings_add(
            findings, EFFECT_STOPS,
            "%s cannot open %s; run chown %s %s, and for every boot install 70-gpucap-vfio.rules",
            who, path, for_service ? SERVICE_USER : "$USER", path);
}

static void examine_firmware(const struct driver *driver, const char *device,
                             struct findings *findings)
{
    /* The file may have the NIC's serial number before its ending. */
    int stem = (int)(strrchr(driver->firmware, '.') - driver->firmware);
    const char *packed = RTE_VERSION >= RTE_VERSION_NUM(24, 11, 0, 0) ? "{,.xz,.zst}" : "{,.xz}";
    if (strstr(device, driver->firmware_key) ||
        sysfs_find(NULL, 0, FIRMWARE_FOLDERS "/%.*s{,-????????????????}%s%s", stem,
                   driver->firmware, driver->firmware + stem, packed))
        return;
    if (sysfs_find(NULL, 0, "/lib/firmware/%s.zst", driver->firmware))
        findings_add(
            findings, EFFECT_STOPS,
            "this DPDK cannot read its compressed firmware; run zstd -dfk /lib/firmware/%s.zst",
            driver->firmware);
    else
        findings_add(
            findings, EFFECT_STOPS,
            "its firmware, /lib/firmware/%s, is missing; run apt install firmware-misc-nonfree on "
            "Debian 12, firmware-intel-misc on Debian 13, or linux-firmware on Ubuntu",
            driver->firmware);
}

void examine_nic(const struct pci_device *pci, const char *device, bool for_service,
                 struct findings *findings)
{
    if (pci->class >> 8 != PCI_CLASS_ETHERNET >> 8) {
        findings_add(findings, EFFECT_STOPS, "this PCI device is not a NIC; gpucap -D lists those");
        return;
    }
    if (pci->driver->module)
        examine_verbs(pci, for_service, findings);
    else
        examine_vfio(pci, for_service, findings);
    if (pci->driver->firmware)
        examine_firmware(pci->driver, device, findings);
}

void examine_shared_interface(const struct pci_device *pci, unsigned mtu, struct findings *findings)
{
    const char *name = pci->interface;
    int found = interface_mtu(name);
    if (!pci->driver->module || found < 0)
        return;
    if (!(interface_flags(name) & IFF_UP))
        findings_add(
            findings, EFFECT_HARMS,
            "its interface is down, and only CAP_NET_ADMIN may set that up; run ip link set %s up",
            name);
    if ((unsigned)found < (mtu ? mtu : DEFAULT_MTU))
        findings_add(findings, EFFECT_HARMS,
                     "its MTU is %d, and only CAP_NET_ADMIN may raise that for longer frames; run "
                     "ip link set %s mtu %u, "
                     "or set mtu to %d",
                     found, name, mtu ? mtu : DEFAULT_MTU, found);
    if (ethtool_pauses(name))
        findings_add(findings, EFFECT_HARMS,
                     "its flow control is on, and only CAP_NET_ADMIN may turn that off; run "
                     "ethtool -A %s rx off tx off",
                     name);
}

void examine_slot(const struct pci_device *pci, struct findings *findings)
{
    int64_t lanes = sysfs_number(0, PCI_FOLDER "/%s/current_link_width", pci->address);
    int64_t most = sysfs_number(0, PCI_FOLDER "/%s/max_link_width", pci->address);
    /* A virtual function has none. */
    if (lanes && lanes < most)
        findings_add(findings, EFFECT_SLOWS,
                     "it has %d of its %d PCIe lanes; move it to a wider slot", (int)lanes,
                     (int)most);
}

void examine_offloads(const char *interface, struct findings *findings)
{
    static const char *const merging[][2] = {
        {"rx-gro", "gro"}, {"rx-lro", "lro"}, {"rx-gro-hw", "rx-gro-hw"}};
    char words[64] = "";
    if (interface_flags(interface) & IFF_LOOPBACK)
        return;
    for (size_t i = 0; i < COUNT_OF(merging); i++)
        if (ethtool_has_feature(interface, merging[i][0]))
            snprintf(words + strlen(words), sizeof words - strlen(words), " %s off", merging[i][1]);
    if (*words)
        findings_add(
            findings, EFFECT_HARMS,
            "GRO or LRO is on, so TCP segments are merged into frames that were never on the wire, "
            "and that are too long to forward; run ethtool -K %s%s",
            interface, words);
}
