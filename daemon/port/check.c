#include "port/check.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "port/device.h"
#include "port/dpdk/driver.h"
#include "port/dpdk/xdp.h"
#include "port/kernel/interface.h"
#include "port/kernel/kernel.h"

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
    if (kind == DEVICE_KERNEL)
        return kernel_check(port, use, error);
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

void ports_warn_of_absent(const struct settings *settings)
{
    for (unsigned i = 0; i < settings->port_count; i++)
        if (port_is_used(settings, i) && device_is_absent(settings->ports[i].device))
            log_warning("%s: no such device now; it must be there at the start",
                        settings->ports[i].device);
}

unsigned port_expected_queues(const struct port_settings *port)
{
    if (!port->queues && device_kind(port->device) == DEVICE_XDP)
        return interface_receive_queues(device_interface(port->device));
    return MAX(port->queues, 1);
}
