#include "port/check.h"

#include <stdlib.h>
#include <string.h>

#include "block/link.h"
#include "port/device.h"
#include "port/dpdk/driver.h"
#include "port/dpdk/xdp.h"
#include "port/kernel/ethtool.h"
#include "port/kernel/interface.h"
#include "port/kernel/kernel.h"
#include "port/pci.h"

static int check_name_is_free(const struct settings *settings, unsigned index, struct error *error)
{
    char *name = device_dpdk_name(settings->ports[index].device);
    int result = 0;
    for (unsigned i = 0; i < index && !result; i++) {
        char *other = device_dpdk_name(settings->ports[i].device);
        if (port_is_used(settings, i) && strcmp(name, other) == 0)
            result = fail_usage(error, "there is a device named %s already", name);
        free(other);
    }
    free(name);
    return result;
}

static int check_port(const struct settings *settings, unsigned index, struct error *error)
{
    const struct port_settings *port = &settings->ports[index];
    struct port_use use = port_use_of(settings, index);
    enum device_kind kind = device_kind(port->device);
    struct pci_device pci;
    if (port->mtu && kind != DEVICE_PCI)
        return fail_usage(
            error,
            "mtu is for a NIC that is given by its PCI address; for an interface, use ip link set");
    if ((kind != DEVICE_PCI || pci_describe(port->device, &pci)) &&
        driver_check_timestamps(kind == DEVICE_PCI ? pci.driver : NULL, port->timestamps, error))
        return -1;
    if (kind == DEVICE_KERNEL)
        return kernel_check(port, use, error);
    if (port->direction == DIRECTION_OUT)
        return fail_usage(error, "-Q out is for a kernel interface: DPDK sees only what arrives");
    if (port_expected_dlt(port) != DLT_EN10MB)
        return fail_usage(error, "a DPDK port has only the link type EN10MB");
    if (kind == DEVICE_XDP)
        return xdp_check(port, error);
    if (check_name_is_free(settings, index, error))
        return -1;
    return driver_check(driver_named(port->device), use.receives ? port->queues : 1,
                        port->transmit_queues, error);
}

int ports_check(const struct settings *settings, struct error *error)
{
    for (unsigned i = 0; i < settings->port_count; i++)
        if (port_is_used(settings, i) && check_port(settings, i, error))
            return fail_within(error, "%s", settings->ports[i].device);
    return 0;
}

unsigned port_expected_queues(const struct port_settings *port)
{
    if (!port->queues && device_kind(port->device) == DEVICE_XDP)
        return ethtool_receive_queues(device_interface(port->device));
    return MAX(port->queues, 1);
}
