#include "port/kernel/kernel.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>

#include "port/kernel/interface.h"

static int start(struct port *port, struct error *error)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    return port->use.receives ? kernel_receive_start(kernel, error) : 0;
}

/* libpcap's own devices, such as "any", have no flags and count as up. */
static bool link_is_up(struct port *port)
{
    return interface_flags(port->settings->device) & IFF_RUNNING;
}

static void free_port(struct port *port)
{
    struct kernel_port *kernel = CONTAINER_OF(port, struct kernel_port, port);
    kernel_destination_ops.finish(&port->destination);
    if (kernel->handle)
        pcap_close(kernel->handle);
    if (!kernel->stuck)
        free(kernel);
}

struct port *kernel_port_open(const struct port_settings *settings, struct port_use use,
                              struct error *error)
{
    static const struct port_ops ops = {start, kernel_transmit_open, link_is_up, free_port};
    if ((use.receives && settings->queues > 1) || settings->transmit_queues > 1) {
        fail_usage(error,
                   "an interface shared with the host has one queue to %s; for more, give "
                   "gpucap the NIC's PCI address, or put xdp: before the name",
                   settings->transmit_queues > 1 ? "transmit" : "receive");
        return NULL;
    }
    struct kernel_port *kernel = allocate(sizeof *kernel);
    struct port *port = &kernel->port;
    port->ops = &ops;
    port->settings = settings;
    port->use = use;
    port->source = (struct source){.ops = &kernel_source_ops, .queue_count = 1, .in_cache = true};
    port->destination.ops = &kernel_destination_ops;
    kernel->socket = -1;
    if (use.receives && kernel_receive_probe(kernel, error)) {
        free_port(port);
        return NULL;
    }
    return port;
}

int kernel_expected_dlt(const char *device)
{
    if (strcmp(device, "any") == 0)
        return DLT_LINUX_SLL2;
    int hardware = interface_hardware(device);
    return hardware == ARPHRD_NONE || hardware == ARPHRD_TUNNEL || hardware == ARPHRD_SIT
               ? DLT_RAW
               : DLT_EN10MB;
}
