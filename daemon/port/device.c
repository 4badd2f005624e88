#include "port/device.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pcap/pcap.h>
#include <rte_pci.h>

#include "base/file.h"
#include "port/kernel/interface.h"

#define PCI_CLASS_ETHERNET "0x0200"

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
    char *address = device_dpdk_name(device);
    char *path = text_format(DEVICE_PCI_FOLDER "/%s", address);
    bool absent = access(path, F_OK) != 0;
    free(path);
    free(address);
    return absent;
}

char *device_dpdk_name(const char *device)
{
    struct rte_pci_addr address;
    if (!parse_pci(device, &address))
        return must(strndup(device, strcspn(device, ",")));
    return text_format(PCI_PRI_FMT, address.domain, address.bus, address.devid, address.function);
}

char *device_pci_driver(const char *address)
{
    char target[PATH_MAX] = "";
    char *path = text_format(DEVICE_PCI_FOLDER "/%s/driver", address);
    bool bound = readlink(path, target, sizeof target - 1) > 0;
    free(path);
    return text_copy(bound ? basename(target) : "no driver");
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

static void walk_pci(struct walk *walk)
{
    glob_t classes;
    if (glob(DEVICE_PCI_FOLDER "/*/class", 0, NULL, &classes))
        return;
    for (size_t i = 0; i < classes.gl_pathc; i++) {
        struct bytes class;
        struct error ignored;
        char *path = classes.gl_pathv[i];
        if (file_read(path, KIB, &class, &ignored))
            continue;
        if (strncmp(class.data, PCI_CLASS_ETHERNET, strlen(PCI_CLASS_ETHERNET)) == 0) {
            *strrchr(path, '/') = '\0';
            char *driver = device_pci_driver(basename(path));
            char *description = text_format("PCI, for DPDK; now bound to %s", driver);
            visit(walk, basename(path), description);
            free(description);
            free(driver);
        }
        free(class.data);
    }
    globfree(&classes);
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
    walk_pci(walk);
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
