#include "port/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>
#include <rte_pci.h>

#include "port/kernel/interface.h"
#include "port/pci.h"

static bool parse_pci(const char *device, struct rte_pci_addr *address)
{
    char *name = must(strndup(device, strcspn(device, ",")));
    bool parsed = rte_pci_addr_parse(name, address) == 0;
    free(name);
    return parsed;
}

enum device_kind device_kind(const char *device)
{
    struct rte_pci_addr address;
    if (strncmp(device, DEVICE_XDP_PREFIX, strlen(DEVICE_XDP_PREFIX)) == 0)
        return DEVICE_XDP;
    if (strncmp(device, "net_", strlen("net_")) == 0)
        return DEVICE_VIRTUAL;
    return parse_pci(device, &address) ? DEVICE_PCI : DEVICE_KERNEL;
}

const char *device_interface(const char *device)
{
    return device_kind(device) == DEVICE_XDP ? device + strlen(DEVICE_XDP_PREFIX) : device;
}

bool device_is_absent(const char *device)
{
    enum device_kind kind = device_kind(device);
    if (kind != DEVICE_PCI)
        return kind != DEVICE_VIRTUAL && strcmp(device, DEVICE_ANY) != 0 &&
               !interface_index(device_interface(device));
    return !pci_describe(device, &(struct pci_device){0});
}

char *device_dpdk_name(const char *device)
{
    struct rte_pci_addr address;
    if (!parse_pci(device, &address))
        return must(strndup(device, strcspn(device, ",")));
    return text_format(PCI_PRI_FMT, address.domain, address.bus, address.devid, address.function);
}

struct walk {
    FILE *out; /* prints every device, if not NULL */
    uint64_t wanted;
    uint64_t number;
    char *found;
};

static void visit(struct walk *walk, const char *name, const char *description)
{
    if (++walk->number == walk->wanted)
        walk->found = text_copy(name);
    if (walk->out)
        fprintf(walk->out, "%" PRIu64 ".%s [%s]\n", walk->number, name, description);
}

static bool visit_nic(const struct pci_device *pci, void *walk)
{
    if (pci->class == PCI_CLASS_ETHERNET) {
        char *description =
            text_format("PCI, for DPDK; now bound to %s", *pci->bound ? pci->bound : "no driver");
        visit(walk, pci->address, description);
        free(description);
    }
    return true;
}

static int walk_devices(struct walk *walk, struct error *error)
{
    pcap_if_t *interfaces;
    char cause[PCAP_ERRBUF_SIZE];
    if (pcap_findalldevs(&interfaces, cause))
        return fail(error, "cannot list the interfaces: %s", cause);
    for (const pcap_if_t *interface = interfaces; interface; interface = interface->next) {
        char *description = text_format("%s%s%s", interface->flags & PCAP_IF_UP ? "Up" : "Down",
                                        interface->flags & PCAP_IF_RUNNING ? ", Running" : "",
                                        interface->flags & PCAP_IF_LOOPBACK ? ", Loopback" : "");
        visit(walk, interface->name, description);
        free(description);
    }
    pcap_freealldevs(interfaces);
    pci_each(PCI_FOLDER, visit_nic, walk);
    return 0;
}

int device_list(FILE *out, struct error *error)
{
    return walk_devices(&(struct walk){.out = out}, error);
}

char *device_by_number(uint64_t number, struct error *error)
{
    struct walk walk = {.wanted = number};
    if (walk_devices(&walk, error) == 0 && !walk.found)
        fail_usage(error, "there is no device number %" PRIu64 "; -D lists them", number);
    return walk.found;
}
