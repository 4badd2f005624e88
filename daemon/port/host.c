#include "port/host.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>

#include <rte_errno.h>

#include "base/log.h"
#include "base/user.h"
#include "port/device.h"
#include "port/dpdk/driver.h"
#include "port/examine.h"
#include "port/placement.h"
#include "port/port.h"

/* What would be the same at the start. */
static void examine_speed(const struct settings *settings, unsigned index,
                          struct findings *findings)
{
    const struct port_settings *port = &settings->ports[index];
    enum device_kind kind = device_kind(port->device);
    struct pci_device pci;
    if (kind == DEVICE_PCI && pci_describe(port->device, &pci))
        examine_slot(&pci, findings);
    if (!port_use_of(settings, index).receives)
        return;
    if (kind == DEVICE_KERNEL)
        examine_offloads(port->device, findings);
    examine_nodes(port, placement_node_of(port->device), settings->backend != BACKEND_CPU,
                  findings);
}

void host_warn_of_unknown_driver(const char *device)
{
    if (device_kind(device) == DEVICE_VIRTUAL && !driver_named(device)->is_virtual)
        log_warning("%s: gpucap knows no such virtual device, so only a start can show whether "
                    "DPDK has it",
                    device);
}

static void check_port(const struct settings *settings, unsigned index)
{
    const struct port_settings *port = &settings->ports[index];
    struct findings findings = {0};
    struct pci_device pci;
    if (device_is_absent(port->device)) {
        log_warning("%s: no such device now; it must be there at the start", port->device);
        return;
    }
    if (device_kind(port->device) == DEVICE_PCI && pci_describe(port->device, &pci)) {
        examine_nic(&pci, port->device, settings->service, &findings);
        /* The unit has no CAP_NET_ADMIN, whoever runs the check. */
        if (settings->service || !user_is_capable(CAP_NET_ADMIN))
            examine_shared_interface(&pci, port->mtu, &findings);
    }
    host_warn_of_unknown_driver(port->device);
    examine_speed(settings, index, &findings);
    findings_log(&findings, port->device, true);
}

static bool has_its_nics(const struct settings *settings)
{
    bool has = true;
    for (unsigned i = 0; i < settings->port_count; i++)
        has &= !port_is_used(settings, i) || device_kind(settings->ports[i].device) != DEVICE_PCI ||
               !device_is_absent(settings->ports[i].device);
    return has;
}

void host_check(const struct settings *settings)
{
    struct findings findings = {0};
    struct memory_plan plan;
    for (unsigned i = 0; i < settings->port_count; i++)
        if (port_is_used(settings, i))
            check_port(settings, i);
    memory_plan(settings, &plan);
    if (has_its_nics(settings))
        examine_memory(&plan, settings, &findings);
    findings_log(&findings, NULL, true);
}

int host_check_start(const struct settings *settings, const struct memory_plan *plan,
                     struct error *error)
{
    if (!has_its_nics(settings)) {
        fail(error, "a NIC is missing");
        return host_explain_start(settings, error);
    }
    struct findings findings = {0};
    examine_memory(plan, settings, &findings);
    if (findings_fail(&findings, error))
        return -1;
    findings_log(&findings, NULL, false);
    for (unsigned i = 0; i < settings->port_count; i++) {
        findings.count = 0;
        if (port_is_used(settings, i))
            examine_speed(settings, i, &findings);
        findings_log(&findings, settings->ports[i].name, false);
    }
    return 0;
}

/* Fails if it sees a cause. */
static int check_nic(const char *device, struct pci_device *pci, struct error *error)
{
    struct findings findings = {0};
    if (!pci_describe(device, pci))
        return fail(error, "no such PCI device; -D lists them");
    examine_nic(pci, device, false, &findings);
    return findings_fail(&findings, error);
}

int host_explain_nic(const char *device, struct error *error)
{
    struct pci_device pci;
    if (check_nic(device, &pci, error))
        return -1;
    char *user =
        pci.driver->module || pci.group == NO_GROUP
            ? text_copy("")
            : text_format("another program has it (fuser -v /dev/vfio/%d), or ", pci.group);
    fail(error,
         "DPDK cannot drive this device (%04x:%04x), though it is bound to %s: %sits driver is not "
         "installed "
         "(apt install librte-meta-net), or has refused it; the EAL argument --log-level=*:debug "
         "says which",
         pci.vendor, pci.id, pci.bound, user);
    free(user);
    return -1;
}

int host_explain_start(const struct settings *settings, struct error *error)
{
    const char *nic = NULL;
    struct pci_device pci;
    for (unsigned i = 0; i < settings->port_count && error->status != STATUS_USAGE; i++) {
        const char *device = settings->ports[i].device;
        if (!port_is_used(settings, i) || device_kind(device) != DEVICE_PCI)
            continue;
        if (check_nic(device, &pci, error))
            return fail_within(error, "%s", device);
        nic = nic ? nic : device;
    }
    /* EAL fails so when it could probe none of them. */
    if (!nic || rte_errno != ENOTSUP)
        return -1;
    host_explain_nic(nic, error);
    return fail_within(error, "%s", nic);
}
