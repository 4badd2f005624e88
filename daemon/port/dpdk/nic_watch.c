/* Notices that a NIC has been reset or removed. The port is then closed, and opened again. */
#include <string.h>

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_timer.h>

#include "base/clock.h"
#include "port/dpdk/dpdk.h"
#include "port/pci.h"

static const struct {
    enum rte_eth_event_type event;
    enum nic_trouble trouble;
} warnings[] = {
    {RTE_ETH_EVENT_INTR_RESET, NIC_RESET},          {RTE_ETH_EVENT_INTR_RMV, NIC_REMOVED},
    {RTE_ETH_EVENT_ERR_RECOVERING, NIC_RECOVERING}, {RTE_ETH_EVENT_RECOVERY_SUCCESS, NIC_SOUND},
    {RTE_ETH_EVENT_RECOVERY_FAILED, NIC_RESET},
};

/* These two run on DPDK's interrupt thread. */
static int on_driver_event(uint16_t id, enum rte_eth_event_type event, void *context, void *unused)
{
    struct nic *nic = context;
    (void)id;
    (void)unused;
    if (event == RTE_ETH_EVENT_RECOVERY_SUCCESS)
        nic->has_recovered = true;
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (warnings[i].event == event &&
            (nic->trouble < NIC_RESET || warnings[i].trouble == NIC_REMOVED))
            nic->trouble = warnings[i].trouble;
    return 0;
}

/* VFIO asks for the device back, and an unbind or an unplug waits until it has it. */
static void on_device_event(const char *name, enum rte_dev_event_type event, void *context)
{
    (void)name;
    if (event == RTE_DEV_EVENT_REMOVE)
        ((struct nic *)context)->trouble = NIC_REMOVED;
}

void nic_watch(struct dpdk_port *dpdk)
{
    struct nic *nic = &dpdk->nic;
    nic->trouble = NIC_SOUND;
    nic->has_recovered = false;
    nic->link_failure = 0;
    nic->is_watched = true;
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        rte_eth_dev_callback_register(dpdk->id, warnings[i].event, on_driver_event, nic);
    if (*nic->address)
        rte_dev_event_callback_register(nic->address, on_device_event, nic);
}

void nic_unwatch(struct dpdk_port *dpdk)
{
    struct nic *nic = &dpdk->nic;
    for (size_t i = 0; i < COUNT_OF(warnings) && nic->is_watched; i++)
        while (rte_eth_dev_callback_unregister(dpdk->id, warnings[i].event, on_driver_event, nic) ==
               -EAGAIN)
            clock_sleep(MS);
    while (nic->is_watched && *nic->address &&
           rte_dev_event_callback_unregister(nic->address, on_device_event, nic) == -EAGAIN)
        clock_sleep(MS);
    nic->is_watched = false;
}

bool nic_is_troubled(const struct dpdk_port *dpdk)
{
    return dpdk->nic.trouble != NIC_SOUND ||
           (*dpdk->nic.address && pci_is_silent(dpdk->nic.address));
}

bool nic_link_is_up(struct dpdk_port *dpdk)
{
    struct rte_eth_link link;
    if (dpdk->nic.trouble != NIC_SOUND ||
        (dpdk->nic.link_failure = -rte_eth_link_get_nowait(dpdk->id, &link)))
        return false;
    if (link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN && link.link_speed)
        dpdk->port.link_mbps = link.link_speed;
    return link.link_status == RTE_ETH_LINK_UP;
}

int nic_check_device(struct dpdk_port *dpdk, struct error *error)
{
    const struct nic *nic = &dpdk->nic;
    struct pci_device pci;
    if (dpdk->attached && nic->trouble == NIC_RECOVERING)
        return fail(error, "the NIC has failed, and its driver is restarting it");
    if (dpdk->attached && nic->link_failure)
        return fail(error, "the NIC does not tell whether it has a link: %s",
                    rte_strerror(abs(nic->link_failure)));
    if (dpdk->attached || !*nic->address)
        return 0;
    if (!pci_describe(nic->address, &pci) || pci_is_silent(nic->address))
        return fail(error, "the NIC was removed");
    if (strcmp(pci.bound, nic->bound) != 0)
        return fail(error, "the NIC is no longer bound to %s; run dpdk-devbind.py --bind %s %s",
                    nic->bound, nic->bound, nic->address);
    return 0;
}

int nic_check_open(struct dpdk_port *dpdk, struct error *error)
{
    struct nic *nic = &dpdk->nic;
    if (dpdk->driver->needs_timers)
        rte_timer_manage();
    if (*nic->address && pci_is_silent(nic->address))
        nic->trouble = NIC_REMOVED;
    enum nic_trouble trouble = nic->trouble;
    return trouble < NIC_RESET
               ? 0
               : fail(error, "the NIC was %s", trouble == NIC_RESET ? "reset" : "removed");
}
